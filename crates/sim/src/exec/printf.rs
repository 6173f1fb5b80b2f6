//! `printf`'s format strings. Each conversion goes to the C library, as the driver's does.

use std::ffi::CString;

/// Room for any number, at a width and a precision of up to four digits.
const ROOM: usize = 1 << 14;

pub trait Arguments {
    type Error;

    fn next(&mut self, bytes: u32) -> Result<u64, Self::Error>;

    fn string(&mut self, address: u64) -> Result<Vec<u8>, Self::Error>;
}

enum Value {
    Int(i32),
    Long(i64),
    Double(f64),
    String(CString),
}

pub fn format<A: Arguments>(mut rest: &[u8], arguments: &mut A) -> Result<Vec<u8>, A::Error> {
    let mut text = Vec::new();
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        let length = rest[percent + 1..].iter().take_while(|byte| b"-+ #0123456789.*hlzjt".contains(byte)).count();
        let (whole, after) = rest[percent..].split_at((length + 2).min(rest.len() - percent));
        rest = after;

        let (options, conversion) = (&whole[1..=length], whole.get(length + 1).copied().unwrap_or(0));
        let mut specification = b"%".to_vec();
        for &option in options.iter().filter(|option| !b"lzjt".contains(option)) {
            specification.extend(if option == b'*' {
                (arguments.next(4)? as i32).to_string().into_bytes()
            } else {
                vec![option]
            });
        }
        let value = match conversion {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' if options.iter().any(|option| b"lzjt".contains(option)) => {
                specification.retain(|&option| option != b'h');
                specification.extend(b"ll");
                Value::Long(arguments.next(8)? as i64)
            }
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' => Value::Int(arguments.next(4)? as i32),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => Value::Double(f64::from_bits(arguments.next(8)?)),
            b'p' => Value::Long(arguments.next(8)? as i64),
            b's' => match arguments.next(8)? {
                0 => Value::String(c"(null)".to_owned()),
                address => Value::String(CString::new(arguments.string(address)?).unwrap_or_default()),
            },
            _ => {
                text.extend(if whole == b"%%" { b"%" } else { whole });
                continue;
            }
        };
        specification.push(conversion);
        text.extend(convert(specification, &value));
    }
    text.extend(rest);
    Ok(text)
}

fn convert(specification: Vec<u8>, value: &Value) -> Vec<u8> {
    let is_too_wide = specification.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() > 4);
    let Some(specification) = CString::new(specification).ok().filter(|_| !is_too_wide) else { return Vec::new() };
    let mut text = vec![0u8; if let Value::String(string) = value { string.count_bytes() } else { 0 } + ROOM];
    let (buffer, size, specification) = (text.as_mut_ptr().cast(), text.len(), specification.as_ptr());
    // SAFETY: the specification holds one `%` and no `*`, `$` or `n`, so it takes at most one argument, and `format`
    // chose the value's type by its conversion. No more than `size` bytes are written.
    let length = unsafe {
        match value {
            Value::Int(value) => libc::snprintf(buffer, size, specification, *value),
            Value::Long(value) => libc::snprintf(buffer, size, specification, *value),
            Value::Double(value) => libc::snprintf(buffer, size, specification, *value),
            Value::String(value) => libc::snprintf(buffer, size, specification, value.as_ptr()),
        }
    };
    text.truncate(usize::try_from(length).unwrap_or(0).min(size - 1));
    text
}
