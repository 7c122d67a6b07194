//! The types of PTX values, which are held everywhere as their bits.

/// Such as `f16x2`, which is two elements of `f16`.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    element: &'a str,
    count: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Float {
    exponent: u32,
    fraction: u32,
}

/// It has no infinity, and only one NaN of each sign.
const E4M3: Float = Float { exponent: 4, fraction: 3 };

/// The name and the type in `a:f32`.
pub fn register(text: &str) -> (&str, Type<'_>) {
    let (name, kind) = text.split_once(':').expect("a register has a type");
    (name, Type::new(kind))
}

impl<'a> Type<'a> {
    pub fn new(name: &'a str) -> Self {
        let (element, count) = name.split_once('x').unwrap_or((name, "1"));
        Self { element, count: count.parse().expect("it is a count") }
    }

    pub fn is_predicate(self) -> bool {
        self.element == "pred"
    }

    pub fn bits(self) -> u32 {
        let digits = self.element.trim_start_matches(char::is_alphabetic);
        let each = self.float().map(|it| 1 + it.exponent + it.fraction).or(digits.parse().ok());
        each.unwrap_or(1) * self.count
    }

    pub fn elements(self, bits: u64) -> impl Iterator<Item = u64> {
        let size = self.bits() / self.count;
        (0..self.count).map(move |index| (bits >> (index * size)) & (u64::MAX >> (64 - size)))
    }

    pub fn float(self) -> Option<Float> {
        let (exponent, fraction) = match self.element {
            "f64" => (11, 52),
            "f32" => (8, 23),
            "f16" => (5, 10),
            "bf16" => (8, 7),
            "e5m2" => (5, 2),
            "e4m3" => (4, 3),
            _ => return None,
        };
        Some(Float { exponent, fraction })
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from(exponent).exp2()
}

impl Float {
    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(1 - self.bias())
    }

    pub fn decode(self, bits: u64) -> f64 {
        let (sign, one) = (1 << (self.exponent + self.fraction), 1 << self.fraction);
        let (magnitude, infinity) = (bits % sign, sign - one);
        let value = match magnitude {
            0x7f if self == E4M3 => f64::NAN,
            _ if magnitude == infinity && self != E4M3 => f64::INFINITY,
            _ if magnitude > infinity && self != E4M3 => f64::NAN,
            _ => {
                let (exponent, fraction) = ((magnitude / one) as i32, magnitude % one);
                let significand = fraction + if exponent > 0 { one } else { 0 };
                significand as f64
                    * power_of_two(exponent.max(1) - self.bias() - self.fraction as i32)
            }
        };
        if bits & sign == 0 { value } else { -value }
    }

    /// The distance between neighbouring numbers near the value.
    pub fn step(self, value: f64) -> f64 {
        let exponent = (value.abs().max(self.smallest_normal()).to_bits() >> 52) as i32 - 1023;
        power_of_two(exponent - self.fraction as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_decode_as_their_own_types_do() {
        let float = |name| Type::new(name).float().unwrap();
        for bits in 0..=u16::MAX {
            let (found, right) =
                (float("f16").decode(bits.into()), half::f16::from_bits(bits).to_f64());
            assert!(found == right || (found.is_nan() && right.is_nan()), "{bits:#x}");
        }
        for value in [f64::MAX, -5e-324, f64::NEG_INFINITY, 0.1] {
            assert_eq!(float("f64").decode(value.to_bits()), value);
        }
        assert_eq!([0x78, 0xfe].map(|bits| E4M3.decode(bits)), [256.0, -448.0]);
        assert_eq!(float("f32").step(1.5), f64::from(f32::EPSILON));
    }
}
