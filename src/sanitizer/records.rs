//! compute-sanitizer's XML, as far as findings need it.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Deserialize)]
enum Document {
    ComputeSanitizerOutput {
        #[serde(default)]
        record: Vec<Record>,
    },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub kind: String,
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

pub fn parse(xml: &str) -> Result<Vec<Record>, quick_xml::DeError> {
    quick_xml::de::from_str(xml).map(|Document::ComputeSanitizerOutput { record }| record)
}
