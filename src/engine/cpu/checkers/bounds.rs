//! Accesses outside any object, misaligned ones, and those to freed or constant memory.

use super::{Access, Log, Observer, Scene, Violation};
use crate::engine::cpu::address::{self, Window};
use crate::engine::cpu::lanes;
use crate::engine::cpu::texture::Sampler;
use crate::finding::Kind;
use crate::words;

#[derive(Default)]
pub struct Bounds;

impl Observer for Bounds {
    fn violated(&mut self, scene: &mut Scene<'_>, log: &mut Log, access: &Access<'_>, violation: Violation) {
        let lane = lanes::first(access.mask);
        let (address, verb) = (access.addresses[lane], access.mode.verb());
        let kind = match violation {
            Violation::Outside | Violation::ReadOnly => Kind::OutOfBounds,
            Violation::Misaligned => Kind::Misaligned,
            Violation::Freed => Kind::UseAfterFree,
            Violation::InvalidFree => Kind::InvalidFree,
        };
        let key = (kind, [scene.line; 2], scene.object_number(address) << 8 | u64::from(verb.as_bytes()[0]));
        log.report(scene, key, access.mask.count_ones(), || {
            let (bytes, object) = (words::count(access.bytes as usize, "byte"), scene.launch.name_object(address));
            let deed = match violation {
                Violation::Outside if address < address::NULL_REACH => format!("{verb} {bytes} through a null pointer"),
                Violation::Outside => format!("{verb} {bytes} outside {object}"),
                Violation::Misaligned => {
                    format!("{verb} {bytes} of {object} at an address that is no multiple of {}", access.bytes)
                }
                Violation::Freed => format!("{verb} {bytes} of {object}, which has been freed"),
                Violation::ReadOnly => format!("{verb} {object}, which kernels can only read"),
                Violation::InvalidFree => "frees a pointer that is not from malloc, or is freed already".into(),
            };
            let example =
                format!("for example {}, at {}", scene.thread(lane), scene.element(address, access.element_bytes));
            let finding = scene.finding(kind, &deed).note(example).about(address);
            match address::window(address) {
                Window::Shared(0) if violation == Violation::Outside => {
                    finding.help("the launch's third size, in bytes, is all the dynamic shared memory there is")
                }
                _ => finding,
            }
        });
    }

    fn missed_surface(&mut self, scene: &mut Scene<'_>, log: &mut Log, lane: usize, surface: &Sampler, at: &[i64]) {
        log.report(scene, (Kind::OutOfBounds, [scene.line; 2], u64::MAX), 1, || {
            let example = format!(
                "for example {}, at {at:?} with x in bytes; it has {:?} texels",
                scene.thread(lane),
                surface.extent
            );
            scene
                .finding(Kind::OutOfBounds, &format!("touches the surface {} outside its extent", surface.name))
                .about(surface.address)
                .note(example)
        });
    }
}
