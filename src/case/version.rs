//! Toolkit versions, as cases name them.

use std::fmt;
use std::str::FromStr;

/// A toolkit's version, of one to three numbers. A shorter version stands for every version that starts with it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Version(Vec<u32>);

impl Version {
    pub fn major(&self) -> u32 {
        self.0[0]
    }

    pub fn minor(&self) -> Option<u32> {
        self.0.get(1).copied()
    }

    pub fn is_complete(&self) -> bool {
        self.0.len() == 3
    }

    pub fn covers(&self, other: &Version) -> bool {
        other.0.starts_with(&self.0)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>() {
            Ok(numbers) if numbers.len() <= 3 => Ok(Version(numbers)),
            _ => Err(format!("`{text}` is not a version such as 13.0 or 13.0.88")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}
