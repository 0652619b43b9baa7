//! WordPress chooses between `publish` and `future` by the date, on every save.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::plan::Step;
use crate::{
    catalog::Error,
    source::wordpress::{client::Client, values::get_text},
    store::get_unix_time,
};

/// WordPress publishes at once what is scheduled for less than this ahead.
const MIN_SCHEDULING_SECONDS: i64 = 60;

/// Makes `step` show the status that `post` will really get, or fails if that is not what was asked for.
pub async fn adjust_schedule(client: &Client, step: &mut Step, post: &Value) -> Result<(), Error> {
    let (new_date, utc_time) =
        (step.new.get("date").and_then(Value::as_str), parse_time(get_text(&post["date_gmt"]), 0));
    let (date, name) = (new_date.unwrap_or(get_text(&post["date"])), &step.name);
    let time = match (new_date, utc_time) {
        (None, None) => return Ok(()),
        (None, Some(time)) => time,
        (Some(date), _) => {
            // If the site hides its time zone, the post's own date shows the offset.
            let post_offset = parse_time(get_text(&post["date"]), 0).zip(utc_time).map(|(local, utc)| local - utc);
            let offset = client.fetch_time_zone().await?.map(|zone| zone.offset_seconds).or(post_offset);
            let message = "Invalid arguments: `date` must be like 2030-05-01T09:00:00, with an optional UTC offset.";
            parse_time(date, offset.unwrap_or(0)).ok_or_else(|| Error::bad_arguments(message))?
        }
    };
    let status = get_text(step.new.get("status").unwrap_or(&post["status"]));
    match (status, time >= get_unix_time() as i64 + MIN_SCHEDULING_SECONDS) {
        ("future", false) => Err(Error::bad_arguments(format!(
            "The date {date} ({}) is not in the future, so WordPress would publish {name} at once. Use update_posts \
             with a later `date`, or with the status \"publish\".",
            client.fetch_time_zone_name().await?.unwrap_or("the site's time".into()),
        ))),
        ("publish", true) if new_date.is_none() => Err(Error::bad_arguments(format!(
            "{name} has the future date {date}. To publish it now, pass {} as `date`; to schedule it, pass the status \
             \"future\".",
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(get_unix_time()))
        ))),
        ("publish", true) => {
            step.new.insert("status".into(), "future".into());
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Returns the Unix time of an RFC 3339 date. `default_offset_seconds` applies if it has no offset.
fn parse_time(date: &str, default_offset_seconds: i64) -> Option<i64> {
    let (local, suffix) = date.split_at_checked(19)?;
    let local_seconds = humantime::parse_rfc3339_weak(local).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
    let offset_seconds = match suffix.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit()) {
        "" => default_offset_seconds,
        "Z" => 0,
        offset => {
            let (hours, minutes) = offset.strip_prefix(['+', '-'])?.split_once(':')?;
            let seconds = i64::from(hours.parse::<u8>().ok()?) * 3600 + i64::from(minutes.parse::<u8>().ok()?) * 60;
            if offset.starts_with('-') { -seconds } else { seconds }
        }
    };
    Some(local_seconds - offset_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_without_an_offset_is_in_the_sites_time_zone() {
        let dates = ["1970-01-02T09:00:00", "1970-01-02T00:00:00.5Z", "1970-01-01T20:30:00-03:30"];
        assert_eq!(dates.map(|date| parse_time(date, 9 * 3600)), [Some(86_400); 3]);
        assert_eq!(parse_time("next Tuesday at nine in the morning", 0), None);
    }
}
