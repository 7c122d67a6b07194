//! One transform, as providers take it.

/// The kernels' `Type` has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F16,
    Bf16,
    F32,
    F64,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// What it is computed in.
    pub fn working(self) -> Self {
        if self == Self::F64 { self } else { Self::F32 }
    }

    /// Of the kernels that compute it.
    pub fn kernel_suffix(self) -> &'static str {
        if self == Self::F64 { "f64" } else { "f32" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Complex,
    /// From real numbers to half of their spectrum.
    RealToComplex,
    ComplexToReal,
}

/// The batch, then three axes from the outermost. Those that a transform lacks come first, and are 1.
pub type Shape = [usize; 4];

/// One side of a transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub shape: Shape,
    /// In elements, and positive.
    pub strides: [i64; 4],
    pub precision: Precision,
    pub is_complex: bool,
}

impl Layout {
    /// With no gaps.
    pub fn packed(shape: Shape, precision: Precision, is_complex: bool) -> Self {
        Self { shape, strides: [0; 4], precision, is_complex }.with_rows_of(shape[3])
    }

    /// With no gaps but those that pad each row to this length.
    pub fn with_rows_of(self, length: usize) -> Self {
        let [_, slices, rows, _] = self.shape;
        let strides = [slices * rows * length, rows * length, length, 1].map(|it| it as i64);
        Self { strides, ..self }
    }

    /// The same numbers, packed in the precision that they are computed in.
    pub fn staged(self) -> Self {
        Self::packed(self.shape, self.precision.working(), self.is_complex)
    }

    pub fn element_bytes(&self) -> usize {
        self.precision.bytes() << usize::from(self.is_complex)
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// It is 0 along an axis of one element, where any stride would do.
    pub fn byte_strides(&self) -> [i64; 4] {
        let bytes = |axis: usize| self.strides[axis] * self.element_bytes() as i64;
        std::array::from_fn(|axis| if self.shape[axis] == 1 { 0 } else { bytes(axis) })
    }

    pub fn lies_like(&self, other: &Self) -> bool {
        self.byte_strides() == other.byte_strides()
    }

    /// How many bytes it reaches from its first element.
    pub fn span(&self) -> i128 {
        let last = |axis: usize| {
            i128::from(self.strides[axis]).saturating_mul(self.shape[axis] as i128 - 1)
        };
        (0..4).map(last).fold(1, i128::saturating_add).saturating_mul(self.element_bytes() as i128)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Transform {
    pub input: Layout,
    pub output: Layout,
    pub is_inverse: bool,
    pub is_in_place: bool,
}

impl Transform {
    pub fn domain(&self) -> Domain {
        match (self.input.is_complex, self.output.is_complex) {
            (false, _) => Domain::RealToComplex,
            (_, false) => Domain::ComplexToReal,
            _ => Domain::Complex,
        }
    }

    /// With the whole length of a real row.
    pub fn shape(&self) -> Shape {
        if self.output.is_complex { self.input.shape } else { self.output.shape }
    }

    /// From the outermost, and at least one.
    pub fn lengths(&self) -> Vec<usize> {
        let [_, slices, rows, length] = self.shape();
        [slices, rows].into_iter().skip_while(|&it| it == 1).chain([length]).collect()
    }

    /// The side whose rows may be half a spectrum, and the other one.
    pub fn spectrum_and_signal(&self) -> [Layout; 2] {
        if self.is_inverse { [self.input, self.output] } else { [self.output, self.input] }
    }

    /// The input's and the output's when a program gives none. Real rows are padded in place, so
    /// that their spectra fit.
    pub fn default_layouts(&self) -> [Layout; 2] {
        let padded = 2 * self.spectrum_and_signal()[0].shape[3];
        let row =
            |it: Layout| if self.is_in_place && !it.is_complex { padded } else { it.shape[3] };
        [self.input, self.output].map(|it| it.with_rows_of(row(it)))
    }

    pub fn has_default_layout(&self) -> bool {
        let [input, output] = self.default_layouts();
        self.input.lies_like(&input) && self.output.lies_like(&output)
    }
}
