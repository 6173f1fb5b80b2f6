//! The report as one self-contained HTML page. A script builds the page from the data, which it never treats as markup.

use serde_json::{Value, json};

use super::{Report, coverage, terminal};
use crate::output::console;

const PAGE: &str = include_str!("html/page.html");
const STYLE: &str = include_str!("html/page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("html/dom.js"),
    include_str!("html/outputs.js"),
    include_str!("html/trials.js"),
    include_str!("html/comparison.js"),
    include_str!("html/main.js"),
];

pub fn page(data: &Value) -> String {
    // The data goes in last, so that nothing in it is taken for a placeholder, and holds no tag that could end it.
    let page = PAGE.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPT*/", &SCRIPTS.join("\n"), 1);
    page.replacen("/*DATA*/", &data.to_string().replace('<', "\\u003c"), 1)
}

pub fn render(report: &Report) -> String {
    page(&json!({
        "report": report,
        "summary": console::plain(&terminal::summary(report)),
        "witnesses": terminal::witnesses(report),
        "coverage": coverage::sentences(report).join(" "),
        "shortfalls": terminal::shortfalls(report).iter().chain(&terminal::baseline(report)).map(|line| console::plain(line)).collect::<Value>(),
    }))
}
