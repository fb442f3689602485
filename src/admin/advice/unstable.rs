//! Finds feeds that change at every fetch, whatever differs, and quotes the difference.

use std::collections::HashSet;

use bytes::Bytes;

use super::churn::{self, MIN_STEPS, STEPS};
use super::context::FeedContext;
use super::{Finding, words};
use crate::core::feed::Format;
use crate::core::history::{Difference, HOLD_BACK, LogHead, Part, StoredDocument};
use crate::core::time::Time;
use crate::store::Revision;

/// How many of the latest steps from one version to the next look like churn, out of how many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Streak {
    churning: usize,
    steps: usize,
    /// Each of the steps took less than the day after which held-back changes make a version.
    is_rapid: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instability {
    streak: Streak,
    /// It is `None` if the earlier document is not kept.
    difference: Option<Difference>,
    /// The element or member with the ids, if ignoring it leaves the documents equal and their items apart.
    id_name: Option<&'static str>,
}

/// Returns the streak if the feed is still changing at each fetch. `checked` is when it was last fetched.
///
/// Fetches that bring nothing leave no record. So a few versions count only while the latest fetch has made one too, and a
/// longer run until the feed has been quiet for longer than it was within the run.
pub fn streak(versions: &[Revision], head: &LogHead, checked: Time) -> Option<Streak> {
    let steps: Vec<_> = versions.windows(2).filter(|step| step[0].tag != step[1].tag).take(STEPS).collect();
    let churning = steps.iter().filter(|step| step[0].summary.looks_like_churn()).count();
    let longest = steps.iter().map(|step| step[0].date.since(step[1].date)).max()?;
    let quiet = checked.whole_second().since(head.date);
    let is_unbroken = churning >= MIN_STEPS && churning == steps.len() && quiet.is_zero();
    // In a document that cannot be split, a new post looks like churn too.
    let is_split = head.opaque.is_none() && !head.is_list;
    let is_long = is_split && churning >= STEPS - 1 && quiet <= longest;
    (is_unbroken || is_long).then_some(Streak { churning, steps: steps.len(), is_rapid: longest < HOLD_BACK })
}

/// Looks for what differs. `documents` and `versions` both start at the current version and go back in time.
///
/// Returns `None` if the settings as they are now would have made no such version.
pub fn explain(
    streak: Streak,
    documents: &[Bytes],
    versions: &[Revision],
    head: &LogHead,
    (ignored, ranked): (&[String], bool),
) -> Option<Instability> {
    let is_churn = |step: &[Revision]| step[0].tag != step[1].tag && step[0].summary.looks_like_churn();
    let Some((pair, _)) = documents.windows(2).zip(versions.windows(2)).find(|(_, step)| is_churn(step)) else {
        let may_be_release = !streak.is_rapid && !ignored.is_empty();
        return (!may_be_release).then_some(Instability { streak, difference: None, id_name: None });
    };
    let split = |ignore: &[String]| {
        let split =
            |bytes: &Bytes| head.split(StoredDocument { bytes: bytes.clone(), media: head.media.clone() }, ignore).ok();
        split(&pair[1]).zip(split(&pair[0]))
    };
    let (earlier, later) = split(ignored)?;
    let difference = Difference::between(&earlier, &later).filter(|found| found.part != Part::Order || ranked)?;
    let cures = |name: &&str| {
        split(&[ignored, &[(*name).to_owned()]].concat()).is_some_and(|(earlier, later)| {
            let ids: HashSet<_> = later.items().iter().map(|item| item.id).collect();
            earlier.fingerprints().has_content_of(&later.fingerprints()) && ids.len() == later.items().len()
        })
    };
    let is_rss = later.parsed.as_ref().is_ok_and(|parsed| matches!(parsed.scope.format, Format::Rss | Format::Rdf));
    let id_name = (difference.part == Part::Ids).then_some(if is_rss { "guid" } else { "id" }).filter(cures);
    Some(Instability { streak, difference: Some(difference), id_name })
}

fn cure(part: Part) -> &'static str {
    match part {
        Part::Ids => {
            "Readers go by ids, so they show these posts again and again. Give each post a lasting id at the origin."
        }
        Part::Items => {
            "If these are no real edits, leave out what varies at the origin, such as random ids, tokens or advertisements."
        }
        Part::Selection => {
            "If these are the same posts, give them lasting ids and dates at the origin. If the feed is that busy, \
            lengthen it or shorten refresh, or posts may pass unseen."
        }
        Part::Head => "Leave out what varies at the origin.",
        Part::Order => "Under `ranked = true` a new order is news. If it means nothing here, remove that setting.",
        Part::Document => {
            "Leave out what varies at the origin. In a feed that cannot be split, even a build date makes a new version."
        }
    }
}

pub(super) fn advise(feed: &FeedContext<'_>) -> Option<Finding> {
    // `churn` has the better advice where a setting cures it.
    let Instability { streak, difference, id_name } = feed.instability.as_ref().filter(|_| feed.churn.is_none())?;
    let part = difference.as_ref().map_or(Part::Document, |difference| difference.part);
    let seen = format!("New posts don't explain {} of the last {} versions", streak.churning, streak.steps);
    let mut remedy = match difference {
        Some(difference) => format!("{seen}. In the latest of them, {difference}. {}", cure(part)),
        None => format!("{seen}. To see what differs, set `earlier_documents` to 1 or more, or probe the origin."),
    };
    if let Some(name) = id_name {
        remedy += &format!(" Until then, ignoring `{name}` holds the new ids back for a day at a time.");
    }
    let share = streak.churning as f64 / streak.steps as f64;
    Some(Finding {
        kind: if part == Part::Ids { "changing_ids" } else { "unstable" },
        finding: format!("At every fetch, {part}"),
        remedy,
        keys: id_name.map(|name| churn::ignoring(feed, &[name.to_owned()])).unwrap_or_default(),
        saving: feed.saving(0.0, churn::monthly_downloads(feed) * share),
        assumes: format!("{} of the changes that readers with validators download become 304s", words::percent(share)),
    })
}
