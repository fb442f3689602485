//! The figures for each kind of reader, at its own pace. The field names are those of `--json`.

use serde::Serialize;

use super::{median, months, scaled};
use crate::core::cost::WireBytes;
use crate::tools::bench::Plan;
use crate::tools::bench::audience::HintUse;
use crate::tools::bench::counts::{Comparison, PollCounts, ReplayResult, Savings};
use crate::tools::bench::kind::{MixShare, ReaderKind};

/// The figures without `wire` in their names count HTTP messages, without TCP or TLS.
#[derive(Serialize)]
pub struct ReaderRow {
    pub reader: &'static str,
    pub byte_deltas: bool,
    per_month: Comparison<f64>,
    saved_per_month: Savings<f64>,
    share_of_nginx: f64,
    pub wire_per_month: Comparison<WireBytes>,
    pub wire_saved_per_month: Savings<f64>,
    pub wire_share_of_nginx: f64,
    pub missed: f64,
    pub missed_directly: f64,
    /// A mix and a total have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<PollCounts>,
}

impl ReaderRow {
    pub fn of_feed(result: &ReplayResult, plan: &Plan) -> Vec<Self> {
        let row = |kind: &&ReaderKind| Some(Self::new(kind, result.counts(kind, HintUse::Ignored)?, months(result)));
        let mut rows: Vec<_> = plan.kinds.iter().filter_map(row).collect();
        let whole: f64 = plan.mix.iter().map(|share| f64::from(share.weight)).sum();
        let part = |share: &MixShare| {
            Some((rows.iter().find(|row| row.reader == share.kind.name)?, f64::from(share.weight) / whole))
        };
        let parts: Vec<_> = plan.mix.iter().filter_map(part).collect();
        if !parts.is_empty() {
            rows.push(Self::weighted_sum("mix", &parts));
        }
        rows.sort_by_key(|row| row.byte_deltas);
        rows
    }

    fn new(kind: &ReaderKind, counts: &PollCounts, months: f64) -> Self {
        let monthly = |saved: Savings<i64>| Savings::from_parts(saved.parts().map(|bytes| bytes as f64 / months));
        Self {
            reader: kind.name,
            byte_deltas: kind.takes_byte_deltas(),
            per_month: Comparison::from_parts(counts.bytes.parts().map(|bytes| bytes as f64 / months)),
            saved_per_month: monthly(counts.saved),
            share_of_nginx: counts.bytes.deltafeed as f64 / counts.bytes.nginx as f64,
            wire_per_month: Comparison::from_parts(counts.wire_bytes.parts().map(|wire| scaled(wire, 1.0 / months))),
            wire_saved_per_month: monthly(counts.wire_saved),
            wire_share_of_nginx: counts.wire_bytes.share_of_nginx(),
            missed: counts.deliveries.missed as f64,
            missed_directly: counts.deliveries.missed_directly as f64,
            counted: Some(counts.clone()),
        }
    }

    fn weighted_sum(reader: &'static str, rows: &[(&Self, f64)]) -> Self {
        let sum = |part: &dyn Fn(&Self) -> f64| rows.iter().map(|(row, weight)| part(row) * weight).sum::<f64>();
        let sums = |parts: fn(&Self) -> [f64; 4]| std::array::from_fn(|at| sum(&|row| parts(row)[at]));
        let per_month = Comparison::from_parts(sums(|row| row.per_month.parts()));
        let mut wire_per_month = Comparison::default();
        for &(row, weight) in rows {
            wire_per_month.add(row.wire_per_month.parts().map(|wire| scaled(wire, weight)));
        }
        Self {
            reader,
            byte_deltas: rows.iter().any(|(row, _)| row.byte_deltas),
            per_month,
            saved_per_month: Savings::from_parts(sums(|row| row.saved_per_month.parts())),
            share_of_nginx: per_month.deltafeed / per_month.nginx,
            wire_per_month,
            wire_saved_per_month: Savings::from_parts(sums(|row| row.wire_saved_per_month.parts())),
            wire_share_of_nginx: wire_per_month.share_of_nginx(),
            missed: sum(&|row| row.missed),
            missed_directly: sum(&|row| row.missed_directly),
            counted: None,
        }
    }
}

#[derive(Serialize)]
pub struct Total {
    #[serde(flatten)]
    pub line: ReaderRow,
    median_share_of_nginx: f64,
    median_wire_share_of_nginx: f64,
    all_subscribers_per_month: Comparison<f64>,
}

impl Total {
    /// `rows` are one kind of reader's, one for each feed.
    pub fn new(rows: &[&ReaderRow], subscribers: u64) -> Self {
        let line = ReaderRow::weighted_sum(rows[0].reader, &rows.iter().map(|&row| (row, 1.0)).collect::<Vec<_>>());
        let for_all = line.per_month.parts().map(|bytes| bytes * subscribers as f64);
        Self {
            line,
            median_share_of_nginx: median(rows.iter().map(|row| row.share_of_nginx)),
            median_wire_share_of_nginx: median(rows.iter().map(|row| row.wire_share_of_nginx)),
            all_subscribers_per_month: Comparison::from_parts(for_all),
        }
    }
}
