//! A call's arguments, as the source spells them.

use warpcheck_diagnostics::words::is_name_character;

/// Of the call that has `ordinal` other calls of `callee` before it in the statement.
pub fn arguments_in(statement: &str, callee: &str, ordinal: usize) -> Option<Vec<String>> {
    let first_line = statement.find('\n').unwrap_or(statement.len());
    let before_end = |&(at, _): &(usize, &str)| at < first_line || !statement[..at].contains(';');
    let after = statement.match_indices(callee).take_while(before_end).map(|(at, _)| &statement[at + callee.len()..]);
    let list = after.filter_map(|rest| rest.trim_start().strip_prefix('(')).take(ordinal + 1).last()?;
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in list.char_indices() {
        depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
        if depth < 0 || (depth == 0 && character == ',') {
            arguments.push(list[start..at].split_whitespace().collect::<Vec<_>>().join(" "));
            start = at + 1;
        }
        if depth < 0 {
            return Some(arguments);
        }
    }
    None
}

/// `x` in `(void **)&x`, `&(x)` and `reinterpret_cast<void **>(&x)`.
pub fn pointer_in(argument: &str) -> Option<&str> {
    let named = argument.split_once('&').map(|(_, named)| named).or(argument.rsplit(')').next())?;
    let named = named.trim_matches(['(', ')', ' ']);
    let is_plain = named.chars().all(|character| is_name_character(character) || ".->[] ".contains(character));
    Some(named).filter(|named| is_plain && !named.is_empty())
}

/// The variable on `callers_line` that gets a call's result, where the call is in a helper that returns it or is told
/// where to put it. `out` is the call's first argument, and `helper` is the source from the call on.
pub fn callers_name<'a>(out: &str, helper: &str, callers_line: &'a str) -> Option<&'a str> {
    let name = if helper.contains(&format!("return {};", pointer_in(out)?)) {
        let (target, _) = callers_line.split_once(" = ").filter(|_| callers_line.matches('=').count() == 1)?;
        target.rsplit([' ', '*']).next()?
    } else if !out.contains('&') && callers_line.matches('&').count() == 1 {
        callers_line.split_once('&')?.1.split([',', ')']).next()?
    } else {
        return None;
    };
    pointer_in(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_as_written() {
        let found = arguments_in("CHECK(cudaMemcpyAsync(a), cudaMemcpy (a[f(1, 2)],\n   &b, n));", "cudaMemcpy", 0);
        assert_eq!(found.unwrap(), ["a[f(1, 2)]", "&b", "n"]);
        assert_eq!(arguments_in("helper(x);\ncudaMemcpy(a, b);", "cudaMemcpy", 0), None);
        assert_eq!(arguments_in("f(&a); f(&b);", "f", 1).unwrap(), ["&b"]);
        assert_eq!(arguments_in("k<<<dim3(1, 2),\n 3>>>(x, y + 1);", ">>>", 0).unwrap(), ["x", "y + 1"]);
    }

    #[test]
    fn a_pointer_is_found_under_its_casts() {
        let spellings = ["&x", "(void **)&x", "(void**) &(x)", "reinterpret_cast<void **>(&x)", "(void **)x"];
        assert_eq!(spellings.map(pointer_in), [Some("x"); 5]);
        assert_eq!((pointer_in("&s->rows[i]"), pointer_in("table + i")), (Some("s->rows[i]"), None));
    }
}
