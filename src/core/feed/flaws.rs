//! The ways in which a document falls short of well-formed.
//!
//! They are kept apart because readers differ: one that takes `&nbsp;` may still refuse a PHP warning.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// The numbers are stored, as bit positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flaw {
    #[serde(rename = "JunkBefore")]
    JunkBefore = 0,
    #[serde(rename = "LateDeclaration")]
    LateDeclaration = 1,
    #[serde(rename = "JunkAfter")]
    JunkAfter = 2,
    #[serde(rename = "Encoding")]
    Encoding = 3,
    #[serde(rename = "ControlCharacter")]
    ControlCharacter = 4,
    #[serde(rename = "BareAmpersand")]
    BareAmpersand = 5,
    #[serde(rename = "UnknownEntity")]
    UnknownEntity = 6,
    #[serde(rename = "UnknownPrefix")]
    UnknownPrefix = 7,
    #[serde(rename = "Markup")]
    Markup = 8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flaws(u16);

impl Flaws {
    pub fn bits(self) -> u16 {
        self.0
    }

    pub fn has(self, flaw: Flaw) -> bool {
        Self::from(flaw).is_subset_of(self)
    }

    pub fn is_subset_of(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Flaw> {
        use Flaw::*;
        [
            JunkBefore,
            LateDeclaration,
            JunkAfter,
            Encoding,
            ControlCharacter,
            BareAmpersand,
            UnknownEntity,
            UnknownPrefix,
            Markup,
        ]
        .into_iter()
        .filter(move |&flaw| self.has(flaw))
    }

    pub(super) fn when(found: bool, flaw: Flaw) -> Self {
        if found { flaw.into() } else { Self::default() }
    }
}

impl From<Flaw> for Flaws {
    fn from(flaw: Flaw) -> Self {
        Self(1 << flaw as u16)
    }
}

impl BitOr for Flaws {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl<T: Into<Self>> BitOrAssign<T> for Flaws {
    fn bitor_assign(&mut self, other: T) {
        self.0 |= other.into().0;
    }
}
