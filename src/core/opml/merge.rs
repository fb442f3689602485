//! A three-way merge: what a list changed since we last saw it, into one's own file.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::edit::{self, Placed};
use super::tree::Tree;
use super::{Changed, Diff, Error, List, ListedFeed, Subscription, identity, web_link};
use crate::core::feed::credible_label;
use crate::core::text::{self, encode, splice};

const MAX_DECLINED: usize = 100_000;

/// What is remembered of a list between merges. The sets hold identities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeBase {
    #[serde(rename = "last_seen")]
    pub last_seen: Vec<Subscription>,
    /// These feeds were in the file before the list had them, so the list cannot remove them.
    #[serde(rename = "own")]
    own: BTreeSet<String>,
    /// The file's owner removed these feeds or commented them out, so they are not added again.
    #[serde(rename = "declined")]
    declined: BTreeSet<String>,
}

pub struct Merged {
    pub file: Vec<u8>,
    pub followed: MergeBase,
    /// How the file changed.
    pub diff: Diff,
    /// The list's addresses that are not http or https. Some readers would run them as commands.
    pub skipped: Vec<String>,
}

type Index = BTreeMap<String, ListedFeed>;

/// What to do to the file, by the identities that it has now.
#[derive(Default)]
struct Plan {
    remove: HashSet<String>,
    rename: HashMap<String, Changed>,
    readdress: HashMap<String, Changed>,
    relocate: HashMap<String, BTreeSet<Vec<String>>>,
    add: Vec<Placed>,
}

/// `elsewhere` are the identities on other lists that the file follows.
pub fn merge(file: &[u8], list: List, mut followed: MergeBase, elsewhere: &HashSet<String>) -> Result<Merged, Error> {
    let before = List::read(file, None)?.subscriptions;
    let encoding = text::encoding(file, credible_label(file, None));
    let (bom, body) = file.split_at(Encoding::for_bom(file).map_or(0, |(_, length)| length));
    let decoded = encoding.decode_without_bom_handling(body).0;
    let (mut theirs, skipped): (Vec<_>, Vec<_>) =
        list.subscriptions.into_iter().partition(|each| web_link(&each.url).is_some());
    theirs.iter_mut().for_each(|each| each.site = each.site.take().filter(|site| web_link(site).is_some()));
    let (mine, base, new) =
        (ListedFeed::index(&before), ListedFeed::index(&followed.last_seen), ListedFeed::index(&theirs));

    followed.declined.extend(base.keys().cloned());
    followed.declined.extend(Tree::read(&decoded)?.commented_out().map(identity));
    followed.declined.retain(|id| !mine.contains_key(id));
    if followed.declined.len() > MAX_DECLINED {
        followed.declined.retain(|id| base.contains_key(id));
    }
    // A file that starts as a copy of the list has nothing of its own.
    if !base.is_empty() || !mine.keys().eq(new.keys()) {
        followed.own.extend(new.keys().filter(|id| !base.contains_key(*id) && mine.contains_key(*id)).cloned());
    }
    let changes = Diff::between(&followed.last_seen, &theirs);
    let plan = plan(changes, &mine, &own_folders(&base, &mine), &mut followed, elsewhere);
    followed.own.retain(|id| new.contains_key(id));
    followed.last_seen = theirs;

    let text = drop_emptied(apply_plan(&decoded, plan)?, &before, &folder_paths(&base), &folder_paths(&new))?;
    let file = match text == decoded {
        true => file.to_vec(),
        // Only a file that survives the round trip keeps the bytes of its untouched parts.
        false if encode(&decoded, encoding) == body => [bom, &encode(&text, encoding)].concat(),
        false => return Err(Error::MixedEncoding),
    };
    let diff = Diff::between(&before, &List::read(&file, None)?.subscriptions);
    Ok(Merged { file, followed, diff, skipped: skipped.into_iter().map(|each| each.url).collect() })
}

fn folder_paths(index: &Index) -> HashSet<&[String]> {
    let paths = index.values().flat_map(|each| &each.folders);
    paths.flat_map(|path| (1..=path.len()).map(|depth| &path[..depth])).collect()
}

type Renamed<'a> = HashMap<&'a Vec<String>, Option<&'a Vec<String>>>;

/// For each of the list's folders that the file no longer has: the one folder that all its feeds are in now.
fn own_folders<'a>(base: &'a Index, mine: &'a Index) -> Renamed<'a> {
    let (mut renamed, present) = (Renamed::new(), folder_paths(mine));
    for (theirs, ours) in base.iter().filter_map(|(id, theirs)| Some((theirs, mine.get(id)?))) {
        let here = ours.folders.first().filter(|_| ours.folders.len() == 1);
        for path in theirs.folders.iter().filter(|path| !path.is_empty() && !present.contains(path.as_slice())) {
            renamed.entry(path).and_modify(|only| *only = only.filter(|_| *only == here)).or_insert(here);
        }
    }
    renamed
}

fn plan(
    changes: Diff,
    mine: &Index,
    renamed: &Renamed<'_>,
    followed: &mut MergeBase,
    elsewhere: &HashSet<String>,
) -> Plan {
    let mut plan = Plan::default();
    let in_file = |folders: &BTreeSet<Vec<String>>| {
        folders.iter().map(|path| renamed.get(path).copied().flatten().unwrap_or(path).clone()).collect()
    };
    for feed in changes.added {
        let id = identity(&feed.url);
        if !mine.contains_key(&id) && !followed.declined.contains(&id) {
            plan.add.extend(edit::elements(&ListedFeed { folders: in_file(&feed.folders), ..feed }));
        }
    }
    plan.remove.extend(changes.removed.iter().map(|feed| identity(&feed.url)));
    for change in changes.readdressed {
        let (was, is) = (identity(&change.old.url), identity(&change.new.url));
        if mine.contains_key(&is) {
            plan.remove.insert(was);
        } else if !followed.declined.contains(&is) {
            if followed.own.contains(&was) {
                followed.own.insert(is);
            }
            plan.readdress.insert(was, change);
        }
    }
    plan.remove.retain(|id| !followed.own.contains(id) && !elsewhere.contains(id));
    plan.rename.extend(changes.renamed.into_iter().map(|change| (identity(&change.old.url), change)));
    for Changed { old, new } in changes.moved {
        let (was, is) = (identity(&old.url), identity(&new.url));
        if mine.get(&was).is_some_and(|ours| ours.folders == old.folders) && !plan.remove.contains(&was) {
            plan.relocate.insert(if plan.readdress.contains_key(&was) { is } else { was }, in_file(&new.folders));
        }
    }
    plan
}

fn apply_plan(text: &str, mut plan: Plan) -> Result<String, Error> {
    let mut edits = Vec::new();
    for (node, ours) in Tree::read(text)?.subscriptions() {
        let id = identity(&ours.url);
        if plan.remove.contains(&id) {
            edits.extend(edit::remove(text, node));
            continue;
        }
        // A title that the owner has edited is kept, in `text` as well as in `title`.
        if let Some(Changed { old, new }) = plan.rename.get(&id).filter(|change| change.old.title == ours.title) {
            let is_theirs = |name: &&str| node.attribute(name).is_none_or(|said| said == old.title);
            edits.extend(edit::set(
                node,
                &["text", "title"].into_iter().filter(is_theirs).collect::<Vec<_>>(),
                &new.title,
            ));
        }
        if let Some(Changed { old, new }) = plan.readdress.get(&id) {
            let name = if node.attribute("xmlUrl").is_some() { "xmlUrl" } else { "url" };
            edits.extend(edit::set(node, &[name], &new.url));
            if let Some(site) = new.site.as_ref().filter(|_| ours.site == old.site) {
                edits.extend(edit::set(node, &["htmlUrl"], site));
            }
        }
    }
    let text = splice(text, edits);

    let (mut edits, mut moving) = (Vec::new(), BTreeMap::new());
    for (node, ours) in Tree::read(&text)?.subscriptions().filter(|(node, _)| !node.has_children) {
        let id = identity(&ours.url);
        let Some(wanted) = plan.relocate.get_mut(&id) else { continue };
        if !wanted.remove(&ours.folders) {
            edits.extend(edit::remove(&text, node));
        }
        moving.entry(id).or_insert(&text[node.span()]);
    }
    for (id, element) in moving {
        plan.add.extend(plan.relocate.remove(&id).into_iter().flatten().map(|path| (path, element.to_owned())));
    }
    edit::insert(&splice(&text, edits), plan.add)
}

/// Takes out the folders that the list no longer has, where the merge left nothing in them.
fn drop_emptied(
    mut text: String,
    before: &[Subscription],
    base: &HashSet<&[String]>,
    new: &HashSet<&[String]>,
) -> Result<String, Error> {
    let before = ListedFeed::index(before);
    let were_used = folder_paths(&before);
    let is_given_up = |path: &[String]| were_used.contains(path) && base.contains(path) && !new.contains(path);
    loop {
        let tree = Tree::read(&text)?;
        let is_blank = |inside: &str| inside.trim().is_empty();
        let emptied = tree
            .outlines
            .iter()
            .filter(|node| node.is_folder() && is_blank(&text[node.tag.span.end..node.close.start]));
        let edits: Vec<_> =
            emptied.filter(|node| is_given_up(&node.path())).flat_map(|node| edit::remove(&text, node)).collect();
        if edits.is_empty() {
            return Ok(text);
        }
        text = splice(&text, edits);
    }
}
