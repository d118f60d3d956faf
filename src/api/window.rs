//! Recurring time windows, given by a cron schedule and a duration.

use std::{borrow::Cow, fmt, str::FromStr, sync::LazyLock};

use chrono::{SubsecRound, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule};
use garde::Validate;
use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{
    Duration, Time,
    validation::{compiled, positive, positive_rule, rule},
};

/// A recurring period, which starts at each time that cron names and lasts for
/// duration.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct Window {
    /// When the window opens, as the five cron fields: minute, hour, day of the
    /// month, month and day of the week. For example, "0 9 * * 1-5" is 09:00 on
    /// weekdays. The forms @hourly, @daily, @weekly, @monthly and @yearly also
    /// work.
    pub cron: Cron,
    /// How long the window stays open each time, such as 8h. The duration is
    /// elapsed time, so daylight saving changes do not affect it.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub duration: Duration,
    /// The time zone of the window's cron schedule, as an IANA name such as
    /// Europe/Berlin. The default is UTC.
    #[serde(default)]
    pub time_zone: TimeZone,
}

impl Window {
    /// The occurrence of the window that is open now, or else the next one. A later occurrence may overlap its end.
    pub fn current_or_next(&self, now: Time) -> Option<std::ops::Range<Time>> {
        let length = self.duration.get();
        let too_early = (now - length).trunc_subsecs(0).with_timezone(&self.time_zone.0);
        let start = self.cron.schedule.find_next_occurrence(&too_early, false).ok()?.with_timezone(&Utc);
        Some(start..start + length)
    }
}

/// A schedule in the five fields of crontab(5). A schedule that never fires, such as 30 February, is rejected.
#[derive(Clone, Debug, PartialEq, DeserializeFromStr, SerializeDisplay)]
pub struct Cron {
    text: String,
    schedule: croner::Cron,
}

const MAX_CRON_LENGTH: usize = 256;

/// The syntax of a schedule, which the API server checks too. The pattern keeps the cron parser's own extensions out of
/// our API.
static CRON_PATTERN: LazyLock<String> = LazyLock::new(|| {
    let values = [
        "[0-5]?[0-9]",
        "[01]?[0-9]|2[0-3]",
        "0?[1-9]|[12][0-9]|3[01]",
        "0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
        "[0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)",
    ];
    let fields = values.map(|value| {
        let item = format!(r"(\*|({value})(-({value}))?)(/[1-9][0-9]?)?");
        format!("{item}(,{item})*")
    });
    format!(r"^\s*(@(yearly|monthly|weekly|daily|hourly)|{})\s*$", fields.join(r"\s+"))
});

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| compiled(&CRON_PATTERN));
        if text.len() > MAX_CRON_LENGTH {
            return Err(format!("must be at most {MAX_CRON_LENGTH} characters"));
        } else if !FORM.is_match(text) {
            return Err(format!(
                "{text:?} is not a schedule: write minute, hour, day, month and weekday, such as \"0 9 * * 1-5\""
            ));
        }
        // A start in the hour that daylight saving skips must still happen, even if the schedule lists several hours.
        let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard);
        let schedule = parser.build().parse(text).map_err(|error| {
            format!("{text:?} is not a schedule ({error}): write each range from low to high")
        })?;
        match schedule.find_next_occurrence(&Time::UNIX_EPOCH, true) {
            Ok(_) => Ok(Self { text: text.into(), schedule }),
            Err(_) => Err(format!("{text:?} never comes: name a day that the month has")),
        }
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Cron {
    fn schema_name() -> Cow<'static, str> {
        "Cron".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX_CRON_LENGTH, "pattern": *CRON_PATTERN})
    }
}

/// A zone of the IANA database, which is built into the program. The default is UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeserializeFromStr, SerializeDisplay)]
pub struct TimeZone(Tz);

const NAME_A_ZONE: &str = "write an IANA name, such as Europe/Berlin";

impl FromStr for TimeZone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text:?} is not a time zone: {NAME_A_ZONE}"))
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

impl JsonSchema for TimeZone {
    fn schema_name() -> Cow<'static, str> {
        "TimeZone".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // CEL fails to evaluate this for a zone that the API server does not know.
        let is_known = "self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0";
        json_schema!({
            "type": "string",
            "maxLength": 64,
            "pattern": "^[A-Z][-+/_A-Za-z0-9]*$",
            "x-kubernetes-validations": rule(is_known, NAME_A_ZONE),
        })
    }
}
