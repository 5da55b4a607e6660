//! Credentials that are part of a URL.

use super::{
    Span,
    cursor::{Cursor, head, is_name_char},
    shape,
};

/// The rest of the path is all that a caller needs.
pub const WEBHOOKS: [&str; 14] = [
    "hooks.slack.com/services/",
    "hooks.slack.com/workflows/",
    "hooks.slack.com/triggers/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "office.com/webhook/",
    "office.com/webhookb2/",
    "api.telegram.org/bot",
    "hooks.zapier.com/hooks/catch/",
    "events.pagerduty.com/integration/",
    "hc-ping.com/",
    "/bot/v2/hook/",
    "/with/key/",
    "/hooks/",
];
/// Without a password, a user's name this long is a token.
const SHORTEST_TOKEN: usize = 16;

/// The user and password, from just after `://`. It stops at the next `://`, so no byte is read twice.
pub fn user_info(cursor: Cursor) -> Option<Span> {
    let url = until_next_url(cursor.rest());
    let authority = head(url, |c| !matches!(c, '/' | '?' | '#'));
    let first_at = url.find('@')?;
    let login = authority.rsplit_once('@').map_or(authority, |(login, _)| login);
    let Some((_, after_colon)) = login.split_once(':').filter(|(user, _)| !user.starts_with('[')) else {
        // Redis clients take a lone name for the password.
        let is_redis = ["redis://", "rediss://"].iter().any(|scheme| cursor.before().ends_with(scheme));
        let shortest = if is_redis { 1 } else { SHORTEST_TOKEN };
        let is_token = (shortest..authority.len()).contains(&first_at)
            && !url.starts_with('[')
            && !shape::is_wordy(&url[..first_at]);
        return is_token.then_some(cursor.at..cursor.at + first_at);
    };
    let port = head(after_colon, |c| c != ',');
    if first_at > authority.len() && shape::is_number(port) {
        return None;
    }
    // A password may hold `@` and `/`, but an `@` after `=` or `,` is in the query or the next item.
    let reach = first_at + head(&url[first_at..], |c| !matches!(c, '=' | ',' | '\'')).len();
    let end = url[..reach].rfind("@sha256:").unwrap_or(reach);
    let end = url[..end].rfind('@')?;
    let (_, password) = url[..end].split_once(':')?;
    (!shape::is_stand_in(password)).then_some(cursor.at..cursor.at + end)
}

fn until_next_url(text: &str) -> &str {
    let mut chars = text.char_indices();
    let end = chars.find(|&(at, c)| c.is_whitespace() || c == '"' || c == ':' && text[at..].starts_with("://"));
    &text[..end.map_or(text.len(), |(at, _)| at)]
}

/// Reads the path after a webhook's address, and returns how far it has read.
pub fn read_webhook(mut cursor: Cursor, found: &mut Vec<Span>) -> usize {
    let start = cursor.at;
    let is_any_server = cursor.before().ends_with("/hooks/") && !cursor.rest().starts_with("catch/");
    let path = cursor.take(|c| is_name_char(c) || matches!(c, '/' | '@' | ':')).trim_end_matches([':', '.']);
    let is_secret =
        if is_any_server { shape::is_generated(path) && !path.contains(['-', '.']) } else { !shape::is_stand_in(path) };
    if is_secret {
        found.push(start..start + path.len());
    }
    cursor.at
}
