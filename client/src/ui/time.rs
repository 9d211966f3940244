//! Formats times for display.

use chrono::{DateTime, Local, Utc};

pub fn ago(time: DateTime<Utc>) -> String {
    let since = Utc::now() - time;
    match since.num_seconds() {
        ..1 => "now".into(),
        seconds @ 1..60 => format!("{seconds}s ago"),
        60..3600 => format!("{}m ago", since.num_minutes()),
        3600..86_400 => format!("{}h ago", since.num_hours()),
        _ => format!("{}d ago", since.num_days()),
    }
}

pub fn exact(time: DateTime<Utc>) -> String {
    format!("{} ({})", time.with_timezone(&Local).format("%F %T %:z"), ago(time))
}
