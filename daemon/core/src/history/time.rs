//! Times as people write them: `10m`, `14:30`, `9am`, `yesterday`, `friday 5pm` or a date.

use chrono::{
    DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Utc,
    Weekday,
};

/// Which moment a day's name stands for, when no time of day follows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DayMeans {
    Start,
    End,
}

/// A time without a zone is in the zone of `now`.
pub fn parse<Z: TimeZone>(text: &str, now: &DateTime<Z>, day: DayMeans) -> Option<DateTime<Utc>> {
    if let Ok(exact) = DateTime::parse_from_rfc3339(text.trim()) {
        return Some(exact.to_utc());
    }
    let text = text.trim().to_lowercase();
    if let Some(local) = local_time(&text, now.naive_local(), day) {
        return now.timezone().from_local_datetime(&local).earliest().map(|at| at.to_utc());
    }
    let ago = humantime::parse_duration(text.trim_end_matches("ago").trim()).ok()?;
    now.to_utc().checked_sub_signed(TimeDelta::from_std(ago).ok()?)
}

fn local_time(text: &str, now: NaiveDateTime, day_means: DayMeans) -> Option<NaiveDateTime> {
    let today = now.date();
    if let Some(time) = time_of_day(text) {
        // A time of day that is still to come means yesterday's.
        let day = if time > now.time() { today.pred_opt()? } else { today };
        return Some(day.and_time(time));
    }
    // Released behaviour: a date means its start, unlike a day's name.
    if let Ok((date, rest)) = NaiveDate::parse_and_remainder(text, "%F") {
        let rest = rest.trim_start_matches([' ', 't']);
        let time = if rest.is_empty() { NaiveTime::MIN } else { time_of_day(rest)? };
        return Some(date.and_time(time));
    }
    if let Some((name, time)) = text.split_once(' ') {
        return Some(named_day(name, today)?.and_time(time_of_day(time)?));
    }
    let day = named_day(text, today)?;
    match day_means {
        DayMeans::Start => Some(day.and_time(NaiveTime::MIN)),
        DayMeans::End => day.and_hms_milli_opt(23, 59, 59, 999),
    }
}

/// A weekday is the last one before today.
fn named_day(name: &str, today: NaiveDate) -> Option<NaiveDate> {
    let yesterday = today.pred_opt()?;
    match name {
        "today" => Some(today),
        "yesterday" => Some(yesterday),
        _ => {
            let back = yesterday.weekday().days_since(name.parse::<Weekday>().ok()?);
            yesterday.checked_sub_days(Days::new(back.into()))
        }
    }
}

fn time_of_day(text: &str) -> Option<NaiveTime> {
    let text = text.replace(' ', "");
    let read = |text: &str, format| NaiveTime::parse_from_str(text, format).ok();
    let with_minutes = ["%H:%M", "%H:%M:%S", "%I:%M%p"].iter().find_map(|form| read(&text, form));
    // chrono takes no time without minutes, such as `9am`.
    with_minutes.or_else(|| read(&format!("{text} 00"), "%I%p %M"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a time at noon on Friday 25 December 2026, two hours ahead of UTC.
    fn read(text: &str, day: DayMeans) -> Option<String> {
        let now = DateTime::parse_from_rfc3339("2026-12-25T12:00:00+02:00").unwrap();
        Some(parse(text, &now, day)?.with_timezone(&now.timezone()).format("%d %T").to_string())
    }

    #[test]
    fn reads_days_and_times_of_day() {
        let cases = [
            ("Yesterday", "24 23:59:59"),
            ("monday", "21 23:59:59"),
            ("fri", "18 23:59:59"),
            ("9am", "25 09:00:00"),
            ("12am", "25 00:00:00"),
            ("5:30 PM", "24 17:30:00"),
            ("tuesday 5pm", "22 17:00:00"),
            ("2026-12-01", "01 00:00:00"),
            ("2026-12-01T08:15", "01 08:15:00"),
            ("2 hours ago", "25 10:00:00"),
        ];
        for (text, expected) in cases {
            assert_eq!(read(text, DayMeans::End).as_deref(), Some(expected), "{text}");
        }
        assert_eq!(read("yesterday", DayMeans::Start).unwrap(), "24 00:00:00");
    }

    #[test]
    fn refuses_what_is_no_time() {
        for text in ["", "ago", "13pm", "someday", "friday noonish", "2026-12-01x"] {
            assert_eq!(read(text, DayMeans::End), None, "{text}");
        }
    }
}
