//! How soon a fleet decides and recovers, and whether it stays the same size.

use std::time::{Duration, Instant};

use crate::{millis_since, pipeline::unlimited, support::*};

pub async fn recovery() {
    let stack = Stack::new().await;
    let (redis, database, model) = (stack.redis().await, stack.postgres().await, Model::slow().await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    let start_pod = async || stack.start("investigator", &[&fleet(&database, &redis), &model.config()]).await;
    let pods = [start_pod().await, start_pod().await, start_pod().await];
    let start = Instant::now();
    manager.burst("Storm", 40).await;
    manager.until_count("skipped", 25).await;
    model.until_held(15).await;
    println!("a burst of 40 on three pods, until 15 run and 25 are skipped: {:.0} ms", millis_since(start));

    let until_asked = async |more: usize, act: &dyn Fn()| {
        let (before, start) = (model.asked().len(), Instant::now());
        act();
        wait("the model", async || model.asked().len() == before + more).await;
        millis_since(start)
    };
    let running = manager.get("/v1/alerts/incidents?state=running").await["incidents"][0]["id"].as_i64().unwrap();
    let retrigger = || drop(tokio::spawn(manager.request("POST", &investigation(running)).send()));
    println!("a re-trigger at the cap, until the new run asks the model: {:.0} ms", until_asked(1, &retrigger).await);
    let mut spares = Vec::new();
    for (pod, signal, what) in [
        (&pods[0], Signal::SIGKILL, "kill -9, with a lease of 15 s"),
        (&pods[1], Signal::SIGTERM, "SIGTERM, with a grace of 5 s"),
    ] {
        spares.push(start_pod().await);
        println!(
            "{what}, until all five runs have resumed: {:.1} s",
            until_asked(5, &|| pod.process.signal(signal)).await / 1e3
        );
    }
}

pub async fn soak() {
    let stack = Stack::new().await;
    let (redis, database) = (stack.redis().await, stack.postgres().await);
    let manager = stack.start("manager", &[&fleet(&database, &redis)]).await;
    for round in 0..20 {
        manager.burst(&format!("Backlog{round}-"), 1000).await;
    }
    let drained = async || {
        until_within(Duration::from_secs(600), "the backlog", async || {
            (manager.count("pending").await == 0).then_some(())
        })
        .await
    };
    let start = Instant::now();
    let pod = stack.start("investigator", &[&fleet(&database, &redis), &unlimited(100)]).await;
    drained().await;
    println!("a backlog of 20,000 drained in {:.0} s", start.elapsed().as_secs_f64());
    for round in 1..=50 {
        manager.burst(&format!("Soak{round}-"), 1000).await;
        drained().await;
        if round % 10 == 0 {
            wait("the janitor", async || redis.run::<u32>(&["HLEN", "inquest:data"]).await == Ok(0)).await;
            let info: redis::InfoDict = redis.run(&["INFO", "memory"]).await.unwrap();
            let (used, pod, manager) = (
                info.get::<String>("used_memory_human").unwrap(),
                pod.process.memory("VmRSS"),
                manager.process.memory("VmRSS"),
            );
            println!("after {round},000 more jobs: Redis {used}, investigator {pod:.0} MiB, manager {manager:.0} MiB");
        }
    }
}
