//! The copy on disk.
//!
//! New bytes go to a private store, under their hash. Replacing the state file commits them, and
//! only then are the visible files brought in step. An interrupted run is thus undone or finished
//! by the next.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use url::Url;

use super::error::Error;
use super::page::FeedPage;
use super::staging::Staging;
use super::state::{ItemKey, Progress, State, VERSION, extension};
use crate::core::feed::compose;
use crate::runtime::file_lock::FileLock;

const PRIVATE: &str = ".deltafeed";
const STATE: &str = ".deltafeed/state.json";
const STORE: &str = ".deltafeed/store";
pub const ITEMS: &str = "items";
pub const UNSPLIT: &str = "unsplit";

pub struct Folder {
    root: PathBuf,
    staging: Staging,
    _lock: FileLock,
}

impl Folder {
    pub fn open(root: &Path, url: &Url) -> Result<Self, Error> {
        let shown = root.display();
        if root.exists() && !root.is_dir() {
            return Err(Error::WrongFolder(format!("{shown} is not a folder")));
        }
        if !root.join(STATE).exists() && names(root)?.iter().any(|name| name != PRIVATE) {
            return Err(Error::WrongFolder(format!("{shown} has other files in it; name a new or empty folder")));
        }
        fs::create_dir_all(root.join(STORE)).map_err(Error::disk(root))?;
        let path = root.join(PRIVATE).join("lock");
        let lock = FileLock::try_acquire(&path).map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(shown.to_string()),
            TryLockError::Error(cause) => Error::disk(&path)(cause),
        })?;
        let folder = Self { root: root.to_owned(), staging: Staging::default(), _lock: lock };
        folder.read_state(url)?;
        Ok(folder)
    }

    fn read_state(&self, url: &Url) -> Result<State, Error> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            #[serde(rename = "version")]
            version: u64,
        }
        let (path, shown) = (self.root.join(STATE), self.root.display());
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(State { version: VERSION, url: url.to_string(), ..State::default() });
            }
            read => read.map_err(Error::disk(&path))?,
        };
        let damaged = |cause| Error::disk(&path)(io::Error::other(format!("it is damaged ({cause})")));
        if serde_json::from_slice::<Versioned>(&text).map_err(damaged)?.version != VERSION {
            return Err(Error::WrongFolder(format!("{shown} was written by another version of deltafeed")));
        }
        let state: State = serde_json::from_slice(&text).map_err(damaged)?;
        if state.url != url.as_str() && state.location.as_deref() != Some(url.as_str()) {
            return Err(Error::WrongFolder(format!("{shown} is the copy of {}; name another folder", state.url)));
        }
        Ok(state)
    }

    /// The committed state. What has been removed from the folder is forgotten, and so fetched again.
    pub fn load(&self, url: &Url) -> Result<State, Error> {
        let mut state = self.read_state(url)?;
        if !state.unpublished {
            // What a killed run staged may be incomplete, and must not be taken for an item's bytes.
            self.sweep_store(&state)?;
        }
        let (visible, stored) = (names(&self.root.join(ITEMS))?, names(&self.root.join(STORE))?);
        let count = state.items.len();
        state
            .items
            .retain(|key, entry| visible.contains(&entry.file(key)) || stored.contains(&staged(key, &entry.content)));
        let lost_frame = state.frame.take_if(|frame| !stored.contains(frame.content.as_str())).is_some();
        if lost_frame || state.items.len() < count {
            (state.progress, state.last_poll, state.unpublished) = (Progress::default(), None, true);
        }
        state.unpublished |=
            state.frame.is_some() && !["feed.xml", "feed.json"].iter().any(|name| self.root.join(name).exists());
        if state.unpublished {
            self.commit(&mut state)?;
        }
        Ok(state)
    }

    pub fn stage_item(&self, key: &ItemKey, content: &ItemKey, bytes: &[u8]) -> Result<(), Error> {
        let path = self.root.join(STORE).join(staged(key, content));
        self.staging.write(&path, bytes).map_err(Error::disk(&path))
    }

    pub fn store(&self, bytes: &[u8]) -> Result<ItemKey, Error> {
        let key = ItemKey::of(bytes);
        self.replace(&self.root.join(STORE).join(key.as_str()), bytes)?;
        Ok(key)
    }

    pub fn stored(&self, key: &ItemKey) -> Option<Bytes> {
        fs::read(self.root.join(STORE).join(key.as_str()))
            .ok()
            .filter(|bytes| ItemKey::of(bytes) == *key)
            .map(Bytes::from)
    }

    /// Saves, whole, a feed that cannot be split into items.
    pub fn keep_unsplit(&self, state: &State, bytes: &[u8]) -> Result<(), Error> {
        // Without a state file, the next run would refuse the folder for having other files in it.
        if !self.root.join(STATE).exists() {
            self.save(&State { version: VERSION, url: state.url.clone(), ..State::default() })?;
        }
        self.replace(&self.root.join(UNSPLIT), bytes)
    }

    /// Returns how many items the merged feed had to leave out, if it was written.
    pub fn commit(&self, state: &mut State) -> Result<usize, Error> {
        let store = self.root.join(STORE);
        self.staging.sync().map_err(Error::disk(&store))?;
        sync_folder(&store)?;
        self.save(state)?;
        let mut left_out = 0;
        if state.unpublished {
            self.publish_items(state)?;
            left_out = self.publish_feed(state)?;
            state.unpublished = false;
            self.save(state)?;
        }
        self.sweep_store(state)?;
        Ok(left_out)
    }

    /// Removes all that a published state does not need.
    fn sweep_store(&self, state: &State) -> Result<(), Error> {
        let needed = [state.frame.as_ref().map(|frame| &frame.content), state.progress.base.as_ref()];
        sweep(&self.root.join(STORE), |name| needed.iter().flatten().all(|key| key.as_str() != name))
    }

    fn save(&self, state: &State) -> Result<(), Error> {
        let path = self.root.join(STATE);
        self.replace(&path, &serde_json::to_vec(state).map_err(|cause| Error::disk(&path)(cause.into()))?)?;
        sync_folder(&self.root.join(PRIVATE))
    }

    fn publish_items(&self, state: &State) -> Result<(), Error> {
        let (items, store) = (self.root.join(ITEMS), self.root.join(STORE));
        fs::create_dir_all(&items).map_err(Error::disk(&items))?;
        let waiting = names(&store)?;
        for (key, entry) in &state.items {
            if let Some(name) = waiting.get(&staged(key, &entry.content)) {
                fs::rename(store.join(name), items.join(entry.file(key))).map_err(Error::disk(&items))?;
            }
        }
        let wanted: HashSet<String> = state.items.iter().map(|(key, entry)| entry.file(key)).collect();
        let is_ours = |name: &str| {
            let stem = name.strip_suffix(".xml").or(name.strip_suffix(".json"));
            stem.is_some_and(|stem| ItemKey::try_from(stem.to_owned()).is_ok())
        };
        sweep(&items, |name| is_ours(name) && !wanted.contains(name))?;
        sync_folder(&items)
    }

    fn publish_feed(&self, state: &State) -> Result<usize, Error> {
        let frame = state
            .frame
            .as_ref()
            .and_then(|frame| FeedPage::read(self.stored(&frame.content)?, frame.media.clone()).ok());
        let Some(frame) = frame else { return Ok(0) };
        let mut entries: Vec<_> = state.items.iter().collect();
        // Dated items go by date and id alone, so that copies made on any schedule are the same.
        entries.sort_by_key(|(_, entry)| Reverse((entry.date, entry.date.is_none().then_some(entry.rank))));
        let mut fitted = Vec::new();
        for (key, entry) in &entries {
            let (path, mut detached) = (self.root.join(ITEMS).join(entry.file(key)), entry.detached.clone());
            detached.bytes = fs::read(&path).map_err(Error::disk(&path))?.into();
            // A file that was edited could break the whole feed.
            fitted.extend(detached.fit(&frame.parsed).filter(|_| ItemKey::of(&detached.bytes) == entry.content));
        }
        let name = format!("feed.{}", extension(frame.parsed.scope.format));
        let dated = entries.first().and_then(|(_, entry)| entry.date).or(state.last_new_item).unwrap_or_default();
        let merged = compose(&frame.document, &frame.parsed, &frame.parsed.updated(dated), &fitted);
        self.replace(&self.root.join(&name), &merged)?;
        sweep(&self.root, |other| ["feed.xml", "feed.json", UNSPLIT].contains(&other) && other != name)?;
        sync_folder(&self.root)?;
        Ok(entries.len() - fitted.len())
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let partial = self.root.join(STORE).join("partial");
        let write = || {
            let mut file = File::create(&partial)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&partial, path)
        };
        write().map_err(Error::disk(path))
    }
}

fn staged(key: &ItemKey, content: &ItemKey) -> String {
    format!("{}-{}", key.as_str(), content.as_str())
}

fn names(folder: &Path) -> Result<HashSet<String>, Error> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
    let listed: io::Result<_> = if folder.exists() { list() } else { Ok(HashSet::new()) };
    listed.map_err(Error::disk(folder))
}

fn sweep(folder: &Path, unwanted: impl Fn(&str) -> bool) -> Result<(), Error> {
    let mut paths = names(folder)?.into_iter().filter(|name| unwanted(name)).map(|name| folder.join(name));
    paths.try_for_each(|path| fs::remove_file(&path).map_err(Error::disk(&path)))
}

/// Makes the renames in a folder durable.
fn sync_folder(folder: &Path) -> Result<(), Error> {
    File::open(folder).and_then(|open| open.sync_all()).map_err(Error::disk(folder))
}
