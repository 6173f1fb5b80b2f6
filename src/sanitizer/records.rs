//! compute-sanitizer's XML, as far as findings need it.

use std::path::PathBuf;

use quick_xml::events::Event;
use serde::Deserialize;

const ROOT: &str = "ComputeSanitizerOutput";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub kind: String,
    pub level: String,
    pub who: Option<Who>,
    pub what: What,
    #[serde(rename = "where")]
    pub place: Option<Frame>,
    pub device_stack: Stack,
    pub host_stack: Stack,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Who {
    pub thread_idx: Option<Index>,
    pub block_idx: Option<Index>,
}

#[derive(Debug, Deserialize)]
pub struct Index {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct What {
    pub text: String,
    pub exception: String,
    pub space: String,
    pub size: Option<u64>,
    pub direction: String,
    pub error: String,
    pub address: String,
    pub api: String,
    pub message: String,
    pub result: Option<u32>,
    #[serde(rename = "type")]
    pub detail: String,
    pub access_address: Option<u64>,
    pub access_size: Option<u64>,
    pub error_address: Option<u64>,
    pub source: Option<RaceAccess>,
    pub destination: Vec<RaceAccess>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RaceAccess {
    pub direction: String,
    #[serde(rename = "where")]
    pub place: Option<Frame>,
    pub count: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Stack {
    pub frame: Vec<Frame>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub func: String,
    pub path: Option<PathBuf>,
    pub line: u32,
}

/// What every record has, whatever else a later release puts in it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    kind: String,
    level: String,
    what: Wording,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wording {
    text: String,
}

/// Each record is read on its own, so that one of an unforeseen form does not cost the others.
pub fn parse(xml: &str) -> Result<Vec<Record>, quick_xml::DeError> {
    let (mut reader, mut records, mut depth, mut has_root) = (quick_xml::Reader::from_str(xml), Vec::new(), 0, false);
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event()? {
            Event::Start(tag) if tag.name().as_ref() == "record" => {
                reader.read_to_end(tag.name())?;
                let text = &xml[start..reader.buffer_position() as usize];
                records.push(quick_xml::de::from_str(text).unwrap_or_else(|_| {
                    let Outline { kind, level, what } = quick_xml::de::from_str(text).unwrap_or_default();
                    Record {
                        kind: format!("`{kind}`"),
                        level,
                        what: What { text: what.text, ..What::default() },
                        ..Record::default()
                    }
                }));
            }
            Event::Start(tag) => (depth, has_root) = (depth + 1, has_root || tag.name().as_ref() == ROOT),
            Event::Empty(tag) => has_root |= tag.name().as_ref() == ROOT,
            Event::End(_) => depth -= 1,
            Event::Eof if has_root && depth == 0 => return Ok(records),
            Event::Eof => return Err(quick_xml::DeError::Custom(format!("it has no whole {ROOT}"))),
            _ => {}
        }
    }
}
