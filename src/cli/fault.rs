//! The demo's misbehaving child process.

use std::{hint::black_box, io, process, thread, time::Duration};

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Fault {
    /// Keep one core busy
    Cpu,
    /// Leak 400 MiB
    Memory,
}

impl Fault {
    /// Goes on until standard input closes, which it does however the parent ends.
    pub fn misbehave(self) -> ! {
        thread::spawn(move || match self {
            Self::Cpu => loop {
                black_box(());
            },
            Self::Memory => {
                for _ in 0..40 {
                    black_box(vec![1_u8; 10 << 20].leak());
                    thread::sleep(Duration::from_millis(100));
                }
            }
        });
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    }
}
