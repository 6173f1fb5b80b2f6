//! Heat maps of an output that has mismatches.
//!
//! A pixel that covers several elements shows a wrong one if it has any, so a lone bad element is never lost.

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::diff::Comparison;
use crate::array::ElementSet;

const MOST_PIXELS: usize = 256;
const MOST_SLICES: usize = 6;
/// Each palette is a ramp of this many colours, and one more colour for elements that are off the ramp.
const LEVELS: u8 = 63;
const VALUES: ([[u8; 3]; 3], [u8; 3]) = ([[20, 24, 90], [32, 146, 140], [252, 230, 36]], [255, 0, 255]);
const ERRORS: ([[u8; 3]; 3], [u8; 3]) = ([[255, 160, 40], [220, 50, 30], [110, 0, 10]], [246, 246, 246]);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Picture {
    /// The rows and columns of elements in a pixel.
    pub cell: [usize; 2],
    /// The length of the rows that a one-dimensional array is wrapped into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrapped: Option<usize>,
    pub planes: usize,
    pub range: [f64; 2],
    pub max_error: f64,
    pub slices: Vec<Slice>,
}

/// Each image is a `data:` URI.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slice {
    pub plane: usize,
    pub expected: String,
    pub actual: String,
    pub error: String,
}

/// The element that each pixel of a plane shows, and whether it is wrong. A wrapped array's last row may be short.
fn pixels(
    marks: &ElementSet,
    elements: std::ops::Range<usize>,
    [rows, columns]: [usize; 2],
    cell: [usize; 2],
) -> Vec<Option<(usize, bool)>> {
    let pixel = |top: usize, left: usize| {
        let start = |row: usize| elements.start + row * columns + left;
        let width = cell[1].min(columns - left);
        let wrong = (top..rows.min(top + cell[0]))
            .find_map(|row| marks.first_in(start(row)..elements.end.min(start(row) + width)));
        wrong.map(|index| (index, true)).or(elements.contains(&start(top)).then_some((start(top), false)))
    };
    (0..rows).step_by(cell[0]).flat_map(|top| (0..columns).step_by(cell[1]).map(move |left| pixel(top, left))).collect()
}

fn image(levels: Vec<u8>, width: usize, (stops, apart): ([[u8; 3]; 3], [u8; 3])) -> Option<String> {
    let colour = |level: u8| {
        let along = 2.0 * f32::from(level) / f32::from(LEVELS);
        let (from, to) = (stops[along as usize], stops[along as usize + 1]);
        [0, 1, 2].map(|at| (f32::from(from[at]) + along.fract() * (f32::from(to[at]) - f32::from(from[at]))) as u8)
    };
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, (levels.len() / width) as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette((0..LEVELS).map(colour).chain([apart, [0; 3]]).flatten().collect::<Vec<_>>());
    encoder.set_trns([vec![255; usize::from(LEVELS) + 1], vec![0]].concat());
    encoder.write_header().and_then(|mut writer| writer.write_image_data(&levels)).ok()?;
    Some(format!("data:image/png;base64,{}", base64::prelude::BASE64_STANDARD.encode(bytes)))
}

/// The plane of the element `worst` comes first, since the page opens on that slice.
pub fn draw(comparison: &Comparison<'_>, marks: &ElementSet, worst: usize, max_error: f64) -> Option<Picture> {
    let Comparison { actual, expected, .. } = comparison;
    let (shape, length) = (expected.ty.squeezed(), expected.ty.len());
    let wrapped = (shape.len() < 2).then(|| length.min(length.isqrt().next_power_of_two().max(32)));
    let [rows, columns] = wrapped.map_or_else(
        || [shape[shape.len() - 2], shape[shape.len() - 1]],
        |columns| [length.div_ceil(columns), columns],
    );
    let (cell, area) = ([rows, columns].map(|extent| extent.div_ceil(MOST_PIXELS)), rows * columns);
    let others = marks.parts(area, length).filter(|&plane| plane != worst / area);
    let planes = [worst / area].into_iter().chain(others).take(MOST_SLICES);
    let planes: Vec<_> = planes
        .map(|plane| (plane, pixels(marks, plane * area..length.min((plane + 1) * area), [rows, columns], cell)))
        .collect();
    let shown =
        planes.iter().flat_map(|(_, pixels)| pixels.iter().flatten()).map(|&(index, _)| expected.get(index).as_f64());
    let (low, high) = shown
        .filter(|value| value.is_finite())
        .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let range = if low <= high { [low, high] } else { [0.0; 2] };
    let level = |fraction: f64| ((fraction * f64::from(LEVELS)) as u8).min(LEVELS - 1);
    let shade = |value: f64| if value.is_finite() { level((value - range[0]) / (range[1] - range[0])) } else { LEVELS };
    let slice = |(plane, pixels): &(usize, Vec<Option<(usize, bool)>>)| {
        let map = |palette, level_of: &dyn Fn(usize, bool) -> u8| {
            let levels =
                pixels.iter().map(|pixel| pixel.map_or(LEVELS + 1, |(index, is_wrong)| level_of(index, is_wrong)));
            image(levels.collect(), columns.div_ceil(cell[1]), palette)
        };
        let error = |index| ((actual.get(index).as_f64() - expected.get(index).as_f64()).abs() / max_error).min(1.0);
        Some(Slice {
            plane: *plane,
            expected: map(VALUES, &|index, _| shade(expected.get(index).as_f64()))?,
            actual: map(VALUES, &|index, _| shade(actual.get(index).as_f64()))?,
            error: map(ERRORS, &|index, is_wrong| if is_wrong { level(error(index)) } else { LEVELS })?,
        })
    };
    let slices = planes.iter().map(slice).collect::<Option<Vec<_>>>().filter(|slices| !slices.is_empty())?;
    Some(Picture { cell, wrapped, planes: length.div_ceil(area), range, max_error, slices })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::{Array, ArrayType, Element, Number};

    #[test]
    fn the_worst_plane_comes_first() {
        let ty = ArrayType { element: Element::I32, shape: vec![9, 4, 4] };
        let actual = Array::from_fn(ty.clone(), |index| Number::Int(if index / 16 == 7 { 50 } else { 1 })).unwrap();
        let (diff, _) = crate::values::compare_arrays("y", &actual, &Array::zeroed(ty).unwrap(), None);
        assert_eq!(Vec::from_iter(diff.picture.unwrap().slices.iter().map(|slice| slice.plane)), [7, 0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_lone_bad_element_keeps_its_pixel_and_its_plane() {
        let ty = ArrayType { element: Element::U8, shape: vec![9, 700, 1000] };
        let bad = 7 * 700_000 + 699 * 1000 + 998;
        let array = |wrong| Array::from_fn(ty.clone(), |index| Number::Int((index == wrong).into())).unwrap();
        let (diff, _) = crate::values::compare_arrays("y", &array(bad), &array(usize::MAX), None);
        let picture = diff.picture.unwrap();
        assert_eq!((picture.cell, picture.slices.len(), picture.slices[0].plane), ([3, 4], 1, 7));
        let png = base64::prelude::BASE64_STANDARD.decode(picture.slices[0].error.split_once(',').unwrap().1).unwrap();
        let mut levels = vec![0; 234 * 250];
        png::Decoder::new(std::io::Cursor::new(png)).read_info().unwrap().next_frame(&mut levels).unwrap();
        assert_eq!((0..levels.len()).filter(|&at| levels[at] != LEVELS).collect::<Vec<_>>(), [233 * 250 + 249]);
        assert_eq!(diff.ulp_histogram, [9 * 700_000 - 1, 1]);
    }
}
