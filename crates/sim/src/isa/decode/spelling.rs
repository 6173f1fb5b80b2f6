//! An opcode and the modifiers that have not been accounted for yet.

use warpcheck_ptx::{Space, Type};

use super::{Decoded, Refusal};
use crate::isa::float::Round;
use crate::isa::program::Scope;

pub struct Spelling<'a> {
    pub opcode: &'a str,
    modifiers: Vec<&'a str>,
}

impl<'a> Spelling<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut parts = text.split('.');
        Spelling { opcode: parts.next().unwrap_or_default(), modifiers: parts.collect() }
    }

    /// Takes the first modifier that `meaning` knows.
    pub fn take_with<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (position, value) =
            self.modifiers.iter().enumerate().find_map(|(position, modifier)| Some((position, meaning(modifier)?)))?;
        self.modifiers.remove(position);
        Some(value)
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.take_with(|modifier| (modifier == name).then_some(())).is_some()
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take_with(|modifier| choices.iter().find(|(name, _)| *name == modifier).map(|&(_, value)| value))
    }

    pub fn one_of(&mut self, names: &[&'static str]) -> Option<&'static str> {
        self.take_with(|modifier| names.iter().copied().find(|name| *name == modifier))
    }

    pub fn require(&mut self, name: &str) -> Decoded {
        if self.take(name) { Ok(()) } else { Err(Refusal::Unsupported) }
    }

    pub fn peek_type(&self) -> Option<Type> {
        self.modifiers.iter().find_map(|modifier| modifier.parse().ok())
    }

    /// The next type, which fits a register.
    pub fn ty(&mut self) -> Decoded<Type> {
        let fits = |ty: &Type| !matches!(ty, Type::B128 | Type::Texref | Type::Surfref | Type::Samplerref);
        self.take_with(|modifier| modifier.parse().ok().filter(fits)).ok_or(Refusal::Unsupported)
    }

    pub fn ty_of(&mut self, allowed: &[Type]) -> Decoded<Type> {
        self.ty().ok().filter(|ty| allowed.contains(ty)).ok_or(Refusal::Unsupported)
    }

    pub fn rounding(&mut self) -> Option<Round> {
        self.choice(&[("rn", Round::Nearest), ("rz", Round::Zero), ("rm", Round::Down), ("rp", Round::Up)])
    }

    pub fn space(&mut self) -> Option<Space> {
        self.take_with(|modifier| match modifier {
            "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "param::entry" | "param::func" => Some(Space::Param),
            _ => modifier.parse().ok().filter(|&space| space != Space::Reg),
        })
    }

    pub fn scope(&mut self) -> Option<Scope> {
        self.choice(&[
            ("cta", Scope::Block),
            ("cluster", Scope::Cluster),
            ("gpu", Scope::Device),
            ("gl", Scope::Device),
            ("sys", Scope::Device),
        ])
    }

    pub fn vector_length(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4)]).unwrap_or(1)
    }

    /// Caching changes how fast memory is, and nothing else.
    pub fn drop_cache_hints(&mut self) {
        let is_hint = |modifier: &str| {
            ["ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2"].contains(&modifier)
                || modifier.starts_with("L1::")
                || modifier.starts_with("L2::")
        };
        self.modifiers.retain(|modifier| !is_hint(modifier));
    }

    /// For an instruction that is only a hint.
    pub fn drop_all(&mut self) {
        self.modifiers.clear();
    }

    pub fn finish(&self) -> Decoded {
        if self.modifiers.is_empty() { Ok(()) } else { Err(Refusal::Unsupported) }
    }
}

pub fn bits(ty: Type) -> u32 {
    if ty == Type::Pred { 1 } else { 8 * ty.bytes() }
}

pub fn is_signed(ty: Type) -> bool {
    matches!(ty, Type::S8 | Type::S16 | Type::S32 | Type::S64)
}
