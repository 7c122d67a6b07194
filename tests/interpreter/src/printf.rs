//! Device `printf`, with C's formats as glibc prints them.

use super::Fault;
use super::memory::Spaces;
use anywarp_ptx::ir::Width;

/// Appends the text to `out`, and returns the number of arguments used, or -1 for a null format.
pub fn print(
    spaces: &mut Spaces,
    format: u64,
    arguments: u64,
    out: &mut Vec<u8>,
) -> Result<i32, Fault> {
    if format == 0 {
        return Ok(-1);
    }
    let format = spaces.string(format, usize::MAX)?;
    let mut call = Call { spaces, format: &format, next_argument: arguments, argument_count: 0 };
    while !call.format.is_empty() {
        out.extend(call.take_while(|byte| byte != b'%'));
        if call.take(b"%") {
            out.extend(call.conversion()?);
        }
    }
    Ok(call.argument_count)
}

struct Call<'a, 's> {
    spaces: &'a mut Spaces<'s>,
    /// What is left of the format.
    format: &'a [u8],
    next_argument: u64,
    argument_count: i32,
}

/// What stands between `%` and the conversion's letter.
struct Style {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
}

impl<'a> Call<'a, '_> {
    fn take(&mut self, prefix: &[u8]) -> bool {
        self.format.strip_prefix(prefix).inspect(|rest| self.format = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.format.iter().take_while(|&&byte| wanted(byte)).count();
        let taken;
        (taken, self.format) = self.format.split_at(length);
        taken
    }

    /// Each argument is aligned to its size, and none is narrower than an `int`.
    fn argument(&mut self, width: Width) -> Result<u64, Fault> {
        let size = u64::from(width.bytes().max(4));
        let address = self.next_argument.next_multiple_of(size);
        self.next_argument = address + size;
        self.argument_count += 1;
        Ok(self.spaces.read(address, size as usize)? & width.mask())
    }

    fn amount(&mut self) -> Result<i32, Fault> {
        if self.take(b"*") {
            return Ok(self.argument(Width::B32)? as i32);
        }
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        Ok(String::from_utf8_lossy(digits).parse().unwrap_or(0))
    }

    fn conversion(&mut self) -> Result<Vec<u8>, Fault> {
        const UNKNOWN: Fault = Fault::Undefined("an unknown conversion in a printf format");
        let mut flags = self.take_while(|byte| b"-+ #0".contains(&byte)).to_vec();
        let width = self.amount()?;
        flags.extend((width < 0).then_some(b'-'));
        let precision = if self.take(b".") { self.amount()?.try_into().ok() } else { None };
        let style = Style { flags, width: width.unsigned_abs() as usize, precision };
        let size = match self.take_while(|byte| b"hlzjt".contains(&byte)) {
            b"hh" => Width::B8,
            b"h" => Width::B16,
            b"" => Width::B32,
            _ => Width::B64,
        };
        let letter = *self.format.split_off_first().ok_or(UNKNOWN)?;
        let text = match letter.to_ascii_lowercase() {
            b'%' => b"%".to_vec(),
            b'c' => style.pad("", &[self.argument(Width::B8)? as u8], false),
            b's' => match self.argument(Width::B64)? {
                0 => style.pad("", b"(null)", false),
                address => {
                    let text = self.spaces.string(address, precision.unwrap_or(usize::MAX))?;
                    style.pad("", &text, false)
                }
            },
            b'p' => match self.argument(Width::B64)? {
                0 => style.pad("", b"(nil)", false),
                address => style.integer("0x", format!("{address:x}")),
            },
            b'd' | b'i' => {
                let value = size.sign_extend(self.argument(size)?);
                style.integer(style.sign(value < 0), value.unsigned_abs().to_string())
            }
            b'u' => style.integer("", self.argument(size)?.to_string()),
            b'o' => style.octal(self.argument(size)?),
            b'x' => {
                let value = self.argument(size)?;
                let prefix = if style.has(b'#') && value != 0 { "0x" } else { "" };
                style.integer(prefix, format!("{value:x}"))
            }
            form @ (b'a' | b'e' | b'f' | b'g') => {
                style.float(form, f64::from_bits(self.argument(Width::B64)?))
            }
            _ => return Err(UNKNOWN),
        };
        Ok(if letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
    }
}

impl Style {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.has(b'+'), self.has(b' ')) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    fn pad(&self, prefix: &str, body: &[u8], zeros_allowed: bool) -> Vec<u8> {
        let fill = |byte| vec![byte; self.width.saturating_sub(prefix.len() + body.len())];
        if self.has(b'-') {
            [prefix.as_bytes(), body, &fill(b' ')].concat()
        } else if self.has(b'0') && zeros_allowed {
            [prefix.as_bytes(), &fill(b'0'), body].concat()
        } else {
            [&fill(b' '), prefix.as_bytes(), body].concat()
        }
    }

    /// The precision is the least number of digits, so zero may have none.
    fn digits(&self, digits: &str) -> String {
        format!("{:0>1$}", digits.trim_start_matches('0'), self.precision.unwrap_or(1))
    }

    fn integer(&self, prefix: &str, digits: String) -> Vec<u8> {
        self.pad(prefix, self.digits(&digits).as_bytes(), self.precision.is_none())
    }

    fn octal(&self, value: u64) -> Vec<u8> {
        let digits = format!("{value:o}");
        let needs_zero = self.has(b'#') && !self.digits(&digits).starts_with('0');
        self.integer(if needs_zero { "0" } else { "" }, digits)
    }

    fn float(&self, form: u8, value: f64) -> Vec<u8> {
        let sign = self.sign(value.is_sign_negative());
        if !value.is_finite() {
            return self.pad(sign, if value.is_nan() { b"nan" } else { b"inf" }, false);
        }
        let (value, precision) = (value.abs(), self.precision.unwrap_or(6));
        let (mut digits, exponent) = match form {
            b'a' => hexadecimal(value, self.precision),
            b'e' => scientific(value, precision),
            b'f' => (format!("{value:.precision$}"), None),
            _ => general(value, precision.max(1) - 1),
        };
        if !digits.contains('.') {
            digits.extend(self.has(b'#').then_some('.'));
        } else if form == b'g' && !self.has(b'#') {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        let (radix, exponent) = match exponent {
            Some(exponent) if form == b'a' => ("0x", format!("p{exponent:+}")),
            Some(exponent) => ("", format!("e{exponent:+03}")),
            None => ("", String::new()),
        };
        self.pad(&format!("{sign}{radix}"), (digits + &exponent).as_bytes(), true)
    }
}

fn scientific(value: f64, precision: usize) -> (String, Option<i64>) {
    let text = format!("{value:.precision$e}");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    (digits.to_owned(), exponent.parse().ok())
}

fn general(value: f64, precision: usize) -> (String, Option<i64>) {
    match scientific(value, precision) {
        (_, Some(exponent)) if (-4..=precision as i64).contains(&exponent) => {
            (format!("{value:.0$}", (precision as i64 - exponent) as usize), None)
        }
        with_exponent => with_exponent,
    }
}

fn hexadecimal(value: f64, precision: Option<usize>) -> (String, Option<i64>) {
    const FRACTION_DIGITS: usize = 13;
    let biased = (value.to_bits() >> 52) as i64;
    let exponent = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let significand = (value.to_bits() % (1 << 52)) | (u64::from(biased != 0) << 52);
    let exact_length = FRACTION_DIGITS.saturating_sub(significand.trailing_zeros() as usize / 4);
    let length = precision.unwrap_or(exact_length);
    let kept = length.min(FRACTION_DIGITS);
    let unit = (1u64 << (4 * (FRACTION_DIGITS - kept))) as f64;
    let rounded = (significand as f64 / unit).round_ties_even() as u64;
    let mut digits = format!("{rounded:00$x}", kept + 1) + &"0".repeat(length - kept);
    if length > 0 {
        digits.insert(1, '.');
    }
    (digits, Some(exponent))
}
