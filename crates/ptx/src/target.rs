//! The architectures that code is compiled for, and which of them an instruction needs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A compute capability, or the target that adds the features of exactly that one, such as sm_90a.
#[derive(Default, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Arch {
    /// 90 for sm_90.
    pub number: u32,
    pub is_specific: bool,
}

/// Prebuilt folders have always held a bare number.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Plain(u32),
    Specific { specific: u32 },
}

impl From<Stored> for Arch {
    fn from(stored: Stored) -> Arch {
        match stored {
            Stored::Plain(number) => Arch::sm(number),
            Stored::Specific { specific: number } => Arch { number, is_specific: true },
        }
    }
}

impl From<Arch> for Stored {
    fn from(Arch { number, is_specific }: Arch) -> Stored {
        if is_specific { Stored::Specific { specific: number } } else { Stored::Plain(number) }
    }
}

/// Words that give an instruction away, after the least target that has it.
const NEEDS: [(Arch, &[&str]); 4] = [
    (Arch::SM_90A, &["wgmma.", "setmaxnreg.", "tensormap.replace"]),
    (Arch::sm(90), &["cluster", ".bulk", "stmatrix.", "elect.", "griddepcontrol.", ".proxy.async", "_tx", ".try_wait"]),
    (Arch::sm(89), &[".e4m3", ".e5m2"]),
    (Arch::sm(80), &["cp.async", "mbarrier.", "redux.", ".tf32", ".m16n8k16"]),
];

impl Arch {
    pub const SM_90A: Arch = Arch { number: 90, is_specific: true };

    pub const fn sm(number: u32) -> Arch {
        Arch { number, is_specific: false }
    }

    /// Whether a GPU of this compute capability runs PTX for `target`.
    pub fn runs(self, target: Arch) -> bool {
        if target.is_specific { self.number == target.number } else { self.number >= target.number }
    }

    /// Whether code for this target may use all that `other` has.
    pub fn includes(self, other: Arch) -> bool {
        self.runs(other) && self.is_specific >= other.is_specific
    }

    /// As it follows `sm_` or `compute_`.
    pub fn suffix(self) -> String {
        format!("{}{}", self.number, if self.is_specific { "a" } else { "" })
    }

    /// The least target that has an instruction, if it is one of those that GPUs are best known for.
    pub fn needed_by(spelling: &str) -> Option<Arch> {
        let has = |word: &&str| spelling.starts_with(word) || !word.ends_with('.') && spelling.contains(word);
        NEEDS.iter().find(|(_, words)| words.iter().any(has)).map(|&(arch, _)| arch)
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Arch, String> {
        let (digits, is_specific) = text.strip_suffix('a').map_or((text, false), |digits| (digits, true));
        let number = digits.strip_prefix("sm_").and_then(|number| number.parse().ok());
        let arch = number.filter(|&number| number >= 90 || !is_specific).map(|number| Arch { number, is_specific });
        arch.ok_or_else(|| "expected an architecture such as sm_80 or sm_90a".into())
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.suffix())
    }
}
