//! The provider's `Authentication-Results` header (RFC 8601). Senders choose parts of it, so it is parsed, not searched.

/// Whether the header proves that the mail comes from `domain`, and else why not.
pub fn proves(header: &str, authserv_id: &str, domain: &str) -> Result<(), &'static str> {
    let clauses = clauses(header).ok_or("its Authentication-Results header is malformed")?;
    let reporter = clauses.first().and_then(|words| words.first());
    if !reporter.is_some_and(|name| name.eq_ignore_ascii_case(authserv_id)) {
        return Err("its topmost Authentication-Results header is not from `authserv_id`");
    }
    let mut is_proven = false;
    for words in &clauses[1..] {
        let pairs: Vec<(&str, &str)> = words.iter().filter_map(|word| word.split_once('=')).collect();
        let Some((method, result)) = pairs.first() else { continue };
        let names = |property: &str| {
            let value = pairs.iter().find(|(name, _)| *name == property).map(|(_, value)| value.trim_matches('"'));
            value.and_then(|value| value.rsplit('@').next()).map(|named| named.eq_ignore_ascii_case(domain))
        };
        let names_domain = match (method.split('/').next(), *result) {
            (Some("dmarc"), "fail") => return Err("it fails DMARC"),
            (Some("dmarc"), "pass") => names("header.from"),
            (Some("dkim"), "pass") => names("header.d").or_else(|| names("header.i")),
            (Some("spf"), "pass") => names("smtp.mailfrom"),
            _ => None,
        };
        is_proven |= names_domain == Some(true);
    }
    if is_proven { Ok(()) } else { Err("neither DMARC, DKIM nor SPF passes for its domain") }
}

/// The words between semicolons, in lower case, without comments. `None` if a comment or quotation is left open.
fn clauses(header: &str) -> Option<Vec<Vec<String>>> {
    let mut clauses = Vec::new();
    let mut words = Vec::<String>::new();
    let mut word = String::new();
    let mut depth = 0_usize;
    let mut in_quotes = false;
    let mut has_gap = false;
    let mut characters = header.chars().chain([';']);
    while let Some(character) = characters.next() {
        match character {
            '\\' if in_quotes || depth > 0 => {
                characters.next();
            }
            '(' if !in_quotes => depth += 1,
            ')' if !in_quotes => {
                depth = depth.checked_sub(1)?;
                has_gap = true;
            }
            _ if depth > 0 => {}
            ';' if !in_quotes => {
                words.push(std::mem::take(&mut word));
                clauses.push(std::mem::take(&mut words));
            }
            _ if character.is_whitespace() && !in_quotes => has_gap = true,
            _ => {
                let starts_word = has_gap && !word.is_empty() && character != '=' && !word.ends_with('=');
                has_gap = false;
                if starts_word {
                    words.push(std::mem::take(&mut word));
                }
                in_quotes ^= character == '"';
                word.push(character.to_ascii_lowercase());
            }
        }
    }
    (depth == 0 && !in_quotes && word.is_empty()).then_some(clauses)
}

#[cfg(test)]
mod tests {
    use super::proves;

    #[test]
    fn takes_what_providers_write() {
        for results in [
            "mx.test;\r\n dkim=pass header.i=@a.org header.s=s1 header.b=\"Ab/c\";\r\n spf=softfail smtp.mailfrom=x@b.org",
            "MX.test 1; dmarc=pass (p=NONE sp=NONE dis=NONE) header.from=A.org",
            "mx.test; spf=pass (mx.test: domain of me@a.org designates 1.2.3.4 (x)) smtp.mailfrom=\"me@a.org\"",
            "mx.test (a comment); dkim/1 = pass (2048-bit key; secure) header.d = a.org; dmarc=none header.from=a.org;",
        ] {
            assert_eq!(proves(results, "mx.test", "a.org"), Ok(()), "{results}");
        }
    }

    #[test]
    fn refuses_what_only_looks_like_a_pass() {
        for results in [
            "",
            "mx.test; none",
            "mx.test.evil.org; dmarc=pass header.from=a.org",
            "evil.org (mx.test); dmarc=pass header.from=a.org",
            "mx.test; dmarc=pass header.from=evil.org",
            "mx.test; dkim=pass header.d=a.org.evil.org; dkim=fail header.d=a.org",
            "mx.test; dkim=pass header.d=evil.org header.i=@a.org",
            "mx.test; spf=pass smtp.helo=a.org smtp.mailfrom=x@evil.org",
            "mx.test; spf=pass smtp.mailfrom=\"x@a.org \"@evil.org",
            "mx.test; spf=none smtp.mailfrom=\"; dmarc=pass header.from=a.org \"@evil.org",
            "mx.test; spf=none (from \\); dmarc=pass header.from=a.org ) smtp.mailfrom=x@evil.org",
            "mx.test; spf=none (x); dmarc=pass header.from=a.org ) smtp.mailfrom=x@evil.org",
            "mx.test; arc=pass (dmarc=pass header.from=a.org)",
            "mx.test; dkim=pass header.d=a.org; dmarc=fail header.from=a.org",
            "mx.test; dkim=pass header.d=a.org (; dmarc=fail header.from=a.org",
        ] {
            assert!(proves(results, "mx.test", "a.org").is_err(), "{results}");
        }
    }

    #[test]
    fn nothing_in_a_quoted_address_makes_a_pass() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces = [";", " ", "(", ")", "\\\"", "\\\\", "@", "=", "é", "a.org", "dmarc=pass", "header.from=a.org"];
        for _ in 0..5000 {
            let name: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let results = format!("mx.test; spf=pass smtp.mailfrom=\"{name}\"@evil.org");
            assert!(proves(&results, "mx.test", "a.org").is_err(), "{results}");
        }
    }
}
