//! Every texture mode, and surfaces.

use strum::VariantArray;

use super::form::{Bound, Form, expand};
use super::operands::Operand;
use crate::array::{Element, Number};
use crate::case::{AddressMode, Filter, Sampling};
use crate::plan::Texture;

const EXTENTS: &[&[usize]] = &[&[5], &[4099], &[40_001], &[7, 3], &[16, 33], &[5, 4, 3], &[2, 1, 9]];
const COORDINATES: [&str; 3] = ["{aw}", "{aw, bw}", "{aw, bw, cw, cw}"];

/// A texture and its pseudo-random texels. Floats are within [-1, 1].
fn filled(
    element: Element,
    channels: usize,
    extent: &[usize],
    sampling: Sampling,
    is_surface: bool,
) -> (Texture, Vec<u8>) {
    let length = extent.iter().product::<usize>() * channels;
    let mut texels = vec![0; length * element.size()];
    for index in 0..length {
        let bits = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let float = f64::from(bits as i32 as f32) / f64::from(1u32 << 31);
        element.store(
            &mut texels,
            index,
            if element.is_float() { Number::Float(float) } else { Number::Int(bits.into()) },
        );
    }
    (
        Texture { name: "texture".into(), from: 0, element, channels, extent: extent.into(), sampling, is_surface },
        texels,
    )
}

fn fetch(element: Element, channels: usize, extent: &[usize], sampling: Sampling) -> Form {
    let ty = match element {
        Element::F16 | Element::F32 => "f32",
        Element::I8 | Element::I16 | Element::I32 => "s32",
        _ => "u32",
    };
    let mut body =
        format!("tex.{}d.v4.{ty}.f32 {{rw, tw, uw, vw}}, [handle, {}];", extent.len(), COORDINATES[extent.len() - 1]);
    for (channel, register) in [(1, "tw"), (2, "uw"), (3, "vw")].into_iter().take(channels - 1) {
        body += &format!(" rem.u32 dw, id, {channels}; setp.eq.u32 tp, dw, {channel}; @tp mov.b32 rw, {register};");
    }
    let range = |&extent: &usize| match sampling.normalized {
        true => Operand::Between(-1.5, 2.5, 0.5 / extent as f32),
        false => Operand::Between(-2.0, extent as f32 + 2.0, 0.5),
    };
    // The weights are exact. The hardware adds the products with about the precision of the largest texel.
    let last_place = if element == Element::F16 { 2f64.powi(-11) } else { 2f64.powi(-24) };
    let bound = Bound { abs: if sampling.filter == Filter::Linear { last_place } else { 0.0 }, ..Bound::default() };
    Form {
        name: format!(
            "tex {element}x{channels} {extent:?} {} {} normalized={}",
            sampling.filter, sampling.address, sampling.normalized
        ),
        texture: Some(filled(element, channels, extent, sampling, false)),
        bound,
        ..Form::new(&body, ty, &extent.iter().map(range).collect::<Vec<_>>())
    }
}

pub fn forms() -> Vec<Form> {
    let mut forms = Vec::new();
    for (&filter, &address) in
        Filter::VARIANTS.iter().flat_map(|filter| AddressMode::VARIANTS.iter().map(move |address| (filter, address)))
    {
        for normalized in [true, false]
            .into_iter()
            .filter(|&normalized| normalized || matches!(address, AddressMode::Clamp | AddressMode::Border))
        {
            forms.extend(
                EXTENTS.iter().map(|extent| fetch(Element::F32, 1, extent, Sampling { filter, address, normalized })),
            );
        }
    }
    // The larger a texture, the more bits a normalized coordinate keeps.
    let widths: [&[usize]; 10] =
        [&[8191], &[8192], &[8193], &[16_385], &[32_769], &[65_535], &[65_537], &[131_071], &[3, 20_001], &[20_001, 3]];
    let wrapping = Sampling { filter: Filter::Linear, address: AddressMode::Wrap, normalized: true };
    forms.extend(
        widths
            .into_iter()
            .chain([&[5, 4, 9001][..], &[3001, 2, 2]])
            .map(|extent| fetch(Element::F32, 1, extent, wrapping)),
    );
    let linear = Sampling { filter: Filter::Linear, ..Sampling::default() };
    for (channels, extent) in [(1, &[9][..]), (2, &[6, 5]), (4, &[3, 4, 2])] {
        let elements = [
            Element::I8,
            Element::U8,
            Element::I16,
            Element::U16,
            Element::I32,
            Element::U32,
            Element::F16,
            Element::F32,
        ];
        forms.extend(elements.map(|element| fetch(element, channels, extent, Sampling::default())));
        forms.extend([Element::F16, Element::F32].map(|element| fetch(element, channels, extent, linear)));
    }

    let mut add = |pattern: &str, result, operands: &[Operand], element, channels, extent: &[usize], is_surface| {
        let texture = || Some(filled(element, channels, extent, Sampling::default(), is_surface));
        forms.extend(
            expand(pattern).iter().map(|body| Form { texture: texture(), ..Form::new(body, result, operands) }),
        );
    };
    for (extent, at) in [&[8][..], &[8, 5], &[8, 5, 3]].into_iter().zip(COORDINATES) {
        let (rank, near) = (extent.len(), [Operand::Below(12); 3]);
        let shifted = "sub.s32 aw, aw, 2; sub.s32 bw, bw, 2; sub.s32 cw, cw, 2;";
        add(
            &format!("tex.{rank}d.v4.u32.s32 {{rw, tw, uw, vw}}, [handle, {at}];"),
            "b32",
            &[8, 5, 3].map(Operand::Below)[..rank],
            Element::U32,
            1,
            extent,
            false,
        );
        add(
            &format!("{shifted} suld.b.{rank}d.b8.<clamp|zero> {{rh}}, [handle, {at}];"),
            "b8",
            &near,
            Element::U8,
            1,
            extent,
            true,
        );
        add(
            &format!("{shifted} shl.b32 aw, aw, 2; suld.b.{rank}d.b32.<clamp|zero> {{rw}}, [handle, {at}];"),
            "b32",
            &near,
            Element::F32,
            1,
            extent,
            true,
        );
        let wide = format!(
            "{shifted} shl.b32 aw, aw, 4; suld.b.{rank}d.v4.b32.<clamp|zero> {{tw, uw, vw, rw}}, [handle, {at}]; mov.b64 rl, {{uw, rw}};"
        );
        add(&wide, "b64", &near, Element::U32, 4, extent, true);
    }
    let inside = [Operand::Between(0.0, 8.0, 0.5); 2];
    add(
        "tex.level.2d.v4.u32.f32 {rw, tw, uw, vw}, [handle, {aw, bw}], <0f00000000|0f40000000>;",
        "b32",
        &inside,
        Element::U32,
        1,
        &[8, 5],
        false,
    );
    add(
        "tex.grad.2d.v4.u32.f32 {rw, tw, uw, vw}, [handle, {aw, bw}], {aw, bw}, {bw, aw};",
        "b32",
        &inside,
        Element::U32,
        1,
        &[8, 5],
        false,
    );
    let around = [Operand::Between(-2.0, 10.0, 0.5); 2];
    let gathered = "{tw, uw, vw, rw}, [handle, {aw, bw}]; mad.lo.u32 rw, rw, 3, vw; mad.lo.u32 rw, rw, 5, uw; mad.lo.u32 rw, rw, 7, tw;";
    add(&format!("tld4.<r|g|b|a>.2d.v4.u32.f32 {gathered}"), "b32", &around, Element::U16, 4, &[8, 5], false);
    add(&format!("tld4.r.2d.v4.f32.f32 {gathered}"), "b32", &around, Element::F32, 1, &[8, 5], false);
    add("txq.<width|height>.b32 rw, [handle];", "b32", &[], Element::U16, 4, &[8, 5], false);
    add("suq.<width|height|depth>.b32 rw, [handle];", "b32", &[], Element::U16, 2, &[8, 5, 3], true);
    // Each thread stores to a texel of its own, and reads it back.
    for (extent, at) in [&[384][..], &[32, 12], &[32, 4, 3]].into_iter().zip(COORDINATES) {
        let (rank, height) = (extent.len(), extent.get(1).unwrap_or(&1));
        let own = format!(
            "rem.u32 aw, id, {0}; shl.b32 aw, aw, 2; div.u32 tw, id, {0}; rem.u32 bw, tw, {height}; div.u32 cw, tw, {height};",
            extent[0]
        );
        let body = format!(
            "{own} sust.b.{rank}d.v2.b16.<trap|clamp|zero> [handle, {at}], {{dh, 7}}; membar.gl; suld.b.{rank}d.b32.trap {{rw}}, [handle, {at}];"
        );
        add(&body, "b32", &[Operand::Int(32); 4], Element::U16, 2, extent, true);
    }
    forms
}
