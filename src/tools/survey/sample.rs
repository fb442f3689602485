//! `sample`: the sites whose URLs differ most, by farthest-point sampling on SimHash fingerprints.

use indicatif::ProgressBar;
use rusqlite::params;
use url::{Position, Url};

use super::{Database, Error, StepOutput};
use crate::tools::client::web_address;

pub const DEFAULT_SIZE: u32 = 1000;
/// How much more a piece of the host counts than one of the path. Else the random ids in one
/// platform's paths would pass for variety.
const HOST_WEIGHT: i64 = 8;

pub fn run(database: &Database, size: Option<u32>, progress: &ProgressBar) -> Result<StepOutput, Error> {
    let drawn = database.count("sample")?;
    if drawn > 0 {
        let is_other = size.is_some_and(|size| i64::from(size) != drawn);
        let warnings = is_other.then(|| "-n has no effect now; for another sample, start another file".to_owned());
        let summary = format!("the sample of {drawn} is already drawn");
        return Ok(StepOutput { summary, warnings: warnings.into_iter().collect() });
    }
    database.require("list")?;
    if let Some(source) = database.texts("SELECT url FROM source WHERE next_page IS NOT NULL")?.first() {
        return Err(Error::TooEarly(format!("{source} is not read to its end"), "list"));
    }
    let sites = database.texts("SELECT DISTINCT site_url FROM listing WHERE site_url IS NOT NULL")?;
    let listed = sites.len();
    let candidates = fingerprints(sites);
    if candidates.is_empty() {
        return Err(Error::TooEarly("nothing that is listed has a site's URL".to_owned(), "list"));
    }
    let size = candidates.len().min(size.unwrap_or(DEFAULT_SIZE) as usize);
    progress.set_length(size as u64);

    let transaction = database.sql.unchecked_transaction()?;
    for (position, (at, distance)) in (0u32..).zip(farthest_first(&candidates).take(size)) {
        let (fingerprint, site) = &candidates[at];
        let row = params![site, position, format!("{fingerprint:016x}"), (position > 0).then_some(distance)];
        transaction.prepare_cached("INSERT INTO sample VALUES (?, ?, ?, ?)")?.execute(row)?;
        progress.inc(1);
    }
    transaction.commit()?;
    let unfit = listed - candidates.len();
    let warnings = (unfit > 0).then(|| format!("left out, as their URLs cannot be fetched: {unfit}"));
    let summary = format!("{size} of {} sites drawn", candidates.len());
    Ok(StepOutput { summary, warnings: warnings.into_iter().collect() })
}

/// The result is sorted, so that the sample does not depend on the listing's order.
fn fingerprints(sites: Vec<String>) -> Vec<(u64, String)> {
    let fingerprint = |site: String| Some((simhash(&web_address(&site, None).ok()?), site));
    let mut all: Vec<_> = sites.into_iter().filter_map(fingerprint).collect();
    all.sort_unstable();
    all
}

/// Each place in `candidates`, with its distance to the nearest one before it. Of equals, the first wins.
fn farthest_first(candidates: &[(u64, String)]) -> impl Iterator<Item = (usize, i8)> {
    const TAKEN: i8 = -1;
    let prints: Vec<u64> = candidates.iter().map(|(print, _)| *print).collect();
    let mut nearest = vec![i8::MAX; prints.len()];
    std::iter::from_fn(move || {
        let distance = nearest.iter().copied().max().filter(|&distance| distance != TAKEN)?;
        let at = nearest.iter().position(|&each| each == distance)?;
        nearest[at] = TAKEN;
        for (nearest, print) in nearest.iter_mut().zip(&prints) {
            *nearest = (*nearest).min((print ^ prints[at]).count_ones() as i8);
        }
        Some((at, distance))
    })
}

/// The SimHash of the three-byte windows of the host and of the rest of the URL.
fn simhash(url: &Url) -> u64 {
    let host = format!("^{}$", url.host_str().unwrap_or_default().trim_start_matches("www."));
    let mut votes = [0i64; 64];
    for (part, weight) in [(host.as_str(), HOST_WEIGHT), (&url[Position::AfterHost..], 1)] {
        for piece in part.as_bytes().windows(3) {
            let hash = mix(piece.iter().fold(weight.cast_unsigned(), |all, &byte| (all << 8) | u64::from(byte)));
            for (bit, vote) in votes.iter_mut().enumerate() {
                *vote += if (hash >> bit) & 1 == 1 { weight } else { -weight };
            }
        }
    }
    votes.iter().rev().fold(0, |print, &vote| (print << 1) | u64::from(vote > 0))
}

/// SplitMix64's output function: fixed arithmetic, so the same on every machine and in every release.
fn mix(number: u64) -> u64 {
    let number = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ (number >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ (number >> 31)
}
