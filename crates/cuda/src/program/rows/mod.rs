//! The rows of the [table](super::table), by the area of the API.

mod devices;
mod graphs;
mod kernels;
mod memory;
mod shim;
mod streams;
mod textures;

use super::table::Table;

pub fn add_all(table: &mut Table) {
    for rows in [shim::rows, devices::rows, kernels::rows, memory::rows, textures::rows, streams::rows, graphs::rows] {
        rows(table);
    }
}
