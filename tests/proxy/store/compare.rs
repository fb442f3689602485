//! The same random calls to a store and to SQLite must get the same answers.

use deltafeed::internals::core::digest::Digest;
use deltafeed::internals::core::history::{ChangePosition, Departed, Validator, VersionId};
use deltafeed::internals::core::http::dictionary::Sha256;
use deltafeed::internals::core::http::tag::Tag;
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::store::{
    CurrentLog, DepartedFilter, DepartedQuery, DiffBase, PatchChain, Sqlite, StateUpdate, Store,
};

use super::sample::{Sample, id, key, update};
use crate::rig::Time;

const ITEMS: u64 = 30;

#[derive(Clone)]
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 += 1;
        Digest::of(&self.0.to_le_bytes()).short() % bound
    }

    fn size(&mut self, bound: u64) -> usize {
        self.below(bound) as usize
    }

    fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    /// Mostly one of the latest.
    fn version(&mut self, at: VersionId) -> u64 {
        let reach = if self.one_in(4) { 60 } else { 8 };
        (at.seq + 1).saturating_sub(self.below(reach))
    }

    fn time(&mut self, at: VersionId) -> Time {
        Time::from_seconds(self.version(at).cast_signed())
    }

    fn items(&mut self, sample: &Sample, at: VersionId) -> Vec<Departed> {
        (0..self.below(5)).map(|_| sample.departed(self.below(ITEMS), self.version(at), self.size(4) * 9)).collect()
    }
}

/// Gives the version that is current afterwards.
async fn write(
    store: &dyn Store,
    key: &Key,
    at: Option<VersionId>,
    sample: &Sample,
    dice: &mut Dice,
) -> Option<VersionId> {
    let mut commit = sample.commit(at);
    let next = commit.head.version_id();
    let expire_before = if dice.one_in(12) { dice.time(next) } else { Time(i64::MIN) };
    let update = StateUpdate { expire_before, ..update(dice.one_in(2).then_some(Time(i64::MAX / 4096))) };
    match (at, dice.below(100)) {
        (Some(at), 0..5) => store.fill(key, at, dice.items(sample, at), dice.time(at)).await.unwrap(),
        (Some(at), 5..10) => store.update(key, at, update).await.unwrap(),
        (Some(at), 10..15) => drop(store.erase_item(key, at, id(dice.below(ITEMS))).await.unwrap()),
        (Some(at), 15..20) => {
            let export = store.export(key).await.unwrap().unwrap();
            store.import(key, Some(at), export.clone()).await.unwrap();
            assert_eq!(store.export(key).await.unwrap(), Some(export));
        }
        (Some(_), 20) => return (!store.remove(key).await.unwrap()).then_some(next),
        _ => {
            commit.starts_over = dice.one_in(60);
            commit.head.tag = Tag(u64::MAX - dice.below(20));
            commit.head.date = at.filter(|_| dice.one_in(8)).map_or(next.date, |at| at.date);
            commit.at = dice.time(next);
            commit.departed = dice.items(sample, next);
            commit.returned = (0..dice.below(2)).map(|_| id(dice.below(ITEMS))).collect();
            commit.resend_from = dice.one_in(8).then(|| dice.version(next));
            (commit.summary.gap, commit.summary.oldest) = (dice.one_in(2), dice.one_in(2).then_some(Time(-1)));
            let patch_chain = PatchChain {
                sha256: Sha256([dice.below(9) as u8; 32]),
                patch: (!dice.one_in(12)).then(|| vec![next.seq as u8; 1 + dice.size(20)]),
                max_patches: if dice.one_in(20) { 0 } else { 2 + dice.size(6) },
                max_bytes: dice.size(90),
                max_versions: 5 + dice.size(30),
            };
            let next = commit.head.version_id();
            store.append(key, commit, patch_chain, update).await.unwrap();
            return Some(next);
        }
    }
    at
}

async fn read(store: &dyn Store, key: &Key, at: VersionId, dice: &mut Dice) -> Vec<String> {
    let wanted = DepartedFilter {
        left_since: if dice.one_in(3) { dice.time(at) } else { Time(i64::MIN) },
        scrolled_off: !dice.one_in(5),
        withdrawn: !dice.one_in(5),
    };
    let (base, tag, page) = (dice.version(at), Tag(u64::MAX - dice.below(20)), dice.below(7).cast_signed() - 3);
    let position = ChangePosition { seq: dice.version(at), rank: dice.below(4) as u32, id: id(dice.below(ITEMS)) };
    let mut answers = vec![
        format!("{:?}", store.export(key).await.unwrap()),
        format!("{:?}", store.find(key, at, Validator::Tag(tag)).await.unwrap()),
        format!("{:?}", store.find(key, at, Validator::Date(dice.time(at))).await.unwrap()),
        format!("{:?}", store.first_since(key, at, dice.time(at)).await.unwrap()),
        format!("{:?}", store.date_of(key, at, base).await.unwrap()),
        format!("{:?}", store.owed_versions(key, at, wanted, base, dice.size(9)).await.unwrap()),
        format!("{:?}", store.find_departed(key, at, vec![id(dice.below(ITEMS)), position.id]).await.unwrap()),
        format!("{:?}", store.patches_back_to(key, at, DiffBase::Tag(tag)).await.unwrap()),
        format!(
            "{:?}",
            store.patches_back_to(key, at, DiffBase::Dictionary(Sha256([base as u8 % 9; 32]))).await.unwrap()
        ),
        format!("{:?}", store.latest_patches(key, at, dice.size(6)).await.unwrap()),
        format!("{:?}", store.revisions(key, at).await.unwrap()),
    ];
    for select in [
        DepartedQuery::Owed { base, up_to: dice.version(at), max_bytes: dice.size(120) },
        DepartedQuery::Owed { base, up_to: at.seq, max_bytes: usize::MAX },
        DepartedQuery::After { position, limit: dice.size(8) },
        DepartedQuery::Latest { limit: dice.size(5) },
        DepartedQuery::Page(page),
        DepartedQuery::OneBeforePage(page),
        DepartedQuery::Item(position.id.short()),
    ] {
        answers.push(format!("{select:?} {:?}", store.departed(key, at, wanted, select).await.unwrap()));
    }
    answers
}

pub async fn with_sqlite(store: &dyn Store, sample: &Sample) {
    let folder = tempfile::tempdir().unwrap();
    let reference = Sqlite::at(&folder.path().join("reference.db"));
    for seed in 0..3 {
        let (key, mut dice, mut at) = (key("random.example", seed), Dice(seed << 32), None);
        for step in 0..120 {
            write(&reference, &key, at, sample, &mut dice.clone()).await;
            at = write(store, &key, at, sample, &mut dice).await;
            assert_eq!(store.load(&key).await, reference.load(&key).await);
            let Some(at) = at else { continue };
            let expected = read(&reference, &key, at, &mut dice.clone()).await;
            for (answer, expected) in read(store, &key, at, &mut dice).await.iter().zip(&expected) {
                assert_eq!(answer, expected, "seed {seed}, step {step}");
            }
        }
    }
}
