//! Loads and stores.

use super::access::Region;
use super::{Flowing, Step};
use crate::engine::cpu::bytes::Tagged;
use crate::engine::cpu::checkers::{Access, Mode};
use crate::engine::cpu::lanes::{self, ALL, Lanes, WARP, low_bits, sign_extend};
use crate::engine::cpu::program::{Register, Source, Strength, Transfer};

fn access<'a>(transfer: &Transfer, addresses: &'a Lanes, mask: u32, elements: usize, mode: Mode) -> Access<'a> {
    let element_bytes = transfer.element_bytes;
    Access { addresses, mask, bytes: element_bytes * elements as u32, element_bytes, mode, scope: None, unchanged: 0 }
}

impl Step<'_> {
    pub(super) fn load(&mut self, transfer: &Transfer, destinations: &[Register], mask: u32) -> Flowing {
        let (addresses, width) = (self.addresses(&transfer.address, mask), transfer.element_bytes);
        let access = access(transfer, &addresses, mask, destinations.len(), Mode::Read);
        let targets = self.targets(&access, transfer.address.space)?;

        for (&destination, step) in destinations.iter().zip((0..).step_by(width as usize)) {
            let (mut values, mut tagged) = ([0; WARP], Vec::new());
            for target in &targets {
                let offset = |lane: usize| target.offset(addresses[lane]) + step;
                if let (Region::Unwatched(_), ALL, 4) = (target.region, target.mask, width) {
                    let bytes = self.bytes(target.region, 0);
                    (0..WARP).for_each(|lane| values[lane] = bytes.value(offset(lane), 4));
                    continue;
                }
                for lane in lanes::each(target.mask) {
                    let Tagged { value, tags } = self.bytes(target.region, lane).load(offset(lane), width);
                    values[lane] = value;
                    if tags != 0 {
                        tagged.push((lane, tags));
                    }
                }
            }
            if transfer.strength != Strength::Weak {
                self.polled(&targets, &values, mask);
            }
            if transfer.is_signed {
                values = values.map(|value| sign_extend(value, 8 * width) as u64);
            }
            self.write(destination, mask, &values);
            for (lane, tags) in tagged {
                let mut taint = self.taint_of(tags, lane, addresses[lane] + step as u64, width);
                if transfer.is_signed {
                    taint.undefined = sign_extend(taint.undefined, 8 * width) as u64;
                }
                self.set_taint(destination, lane, taint);
            }
        }
        self.accessed(targets, &access, transfer.strength);
        Ok(())
    }

    pub(super) fn store(&mut self, transfer: &Transfer, sources: &[Source], mask: u32) -> Flowing {
        let (addresses, width) = (self.addresses(&transfer.address, mask), transfer.element_bytes);
        let access = access(transfer, &addresses, mask, sources.len(), Mode::Write);
        let targets = self.targets(&access, transfer.address.space)?;

        let mut changed = 0;
        for (&source, step) in sources.iter().zip((0..).step_by(width as usize)) {
            let (values, tainted) = (self.value(source), self.tainted(source));
            for target in &targets {
                for lane in lanes::each(target.mask) {
                    let tags = if lanes::has(tainted, lane) {
                        self.taint(source, lane).to_bytes(width, target.region == Region::Local)
                    } else {
                        0
                    };
                    let new = Tagged { value: values[lane] & low_bits(8 * width), tags };
                    let (bytes, offset) = (self.bytes(target.region, lane), target.offset(addresses[lane]) + step);
                    changed |= u32::from(bytes.load(offset, width) != new) << lane;
                    bytes.store(offset, width, new);
                }
            }
        }
        let is_visible = targets.iter().any(|target| target.region != Region::Local && target.mask & changed != 0);
        self.runner.changes += u64::from(is_visible);
        self.accessed(targets, &Access { unchanged: !changed, ..access }, transfer.strength);
        Ok(())
    }
}
