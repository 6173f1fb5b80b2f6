//! A case's compiler flags, as the separate arguments that a compiler needs.

/// Splits a string that holds several flags, or a flag and its value.
///
/// A macro's value may have spaces, so a string is cut only before a word that looks like a flag. A string that starts
/// with an option such as `-Xcompiler` gives all the rest to that option.
pub fn split(text: &str) -> Vec<String> {
    let text = text.trim();
    if let Some((option, value)) = text.split_once(char::is_whitespace).filter(|(option, _)| is_forwarding(option)) {
        return vec![option.to_owned(), value.trim().to_owned()];
    }
    let (mut pieces, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (at, character) in text.char_indices() {
        is_quoted ^= character == '"';
        let (piece, rest) = (text[start..at].trim(), &text[at + character.len_utf8()..]);
        if character.is_whitespace() && !is_quoted && starts_with_flag(rest) && !is_forwarding(piece) {
            pieces.push(piece);
            start = at;
        }
    }
    pieces.push(text[start..].trim());
    pieces.into_iter().filter(|piece| !piece.is_empty()).flat_map(attach_value).collect()
}

fn is_forwarding(option: &str) -> bool {
    option.starts_with("-X") && option[1..].chars().all(char::is_alphabetic)
}

/// `-2` and `-b` may be the end of a macro's value.
fn starts_with_flag(text: &str) -> bool {
    let word = text.split(char::is_whitespace).next().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
    word.starts_with(|first: char| first == '-' || first.is_ascii_alphabetic())
        && (word.len() > 1 || ["D", "U", "I", "L", "G", "g", "w", "l"].contains(&word))
}

/// NVRTC takes an option and its value only as one word.
fn attach_value(piece: &str) -> Vec<String> {
    let Some((option, value)) = piece.split_once(char::is_whitespace) else { return vec![piece.to_owned()] };
    let (letter, value) = (option.get(..2).filter(|start| ["-D", "-U", "-I", "-L"].contains(start)), value.trim());
    match letter {
        _ if is_forwarding(option) => vec![option.to_owned(), value.to_owned()],
        Some(_) if option.len() == 2 => vec![format!("{option}{value}")],
        None if option.starts_with('-') && !option.contains('=') => vec![format!("{option}={value}")],
        _ => vec![piece.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_is_cut_between_flags_and_not_inside_values() {
        for (text, flags) in [
            ("-DN=4 -DFAST", "-DN=4|-DFAST"),
            (" -D N=4\t-I my dir  --use_fast_math -G", "-DN=4|-Imy dir|--use_fast_math|-G"),
            ("-DT=unsigned int -DE=a -b -2", "-DT=unsigned int|-DE=a -b -2"),
            ("-DS=\"x -DY\" -maxrregcount 32", "-DS=\"x -DY\"|-maxrregcount=32"),
            ("-DA -Xptxas -O0 -DB", "-DA|-Xptxas|-O0|-DB"),
            ("-Xptxas=-O0 -DB", "-Xptxas=-O0|-DB"),
            ("-Xcompiler -Wall -Wextra", "-Xcompiler|-Wall -Wextra"),
        ] {
            assert_eq!(super::split(text).join("|"), flags);
        }
    }
}
