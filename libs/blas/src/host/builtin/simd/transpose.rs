//! Transposes of a square of words, which has a register for each lane.
//!
//! Zipping two registers whose numbers differ in one bit moves that bit into the words' places, and
//! the top bit of those places out into the number. One round for each bit exchanges the two:
//!
//! ```text
//! a b c d     a i b j     a e i m
//! e f g h  >  e m f n  >  b f j n
//! i j k l     c k d l     c g k o
//! m n o p     g o h p     d h l p
//! ```

use super::Simd;

pub const MOST_LANES: usize = 16;

/// Registers past the number of lanes are not used.
pub type Square<V> = [V; MOST_LANES];

#[inline(always)]
unsafe fn zip<V: Simd>(word: usize, distance: usize, a: V, b: V) -> [V; 2] {
    match word {
        _ if distance * word >= 16 => a.zip_128(b),
        4 => a.zip_32(b),
        _ => a.zip_64(b),
    }
}

/// One round. With `add`, each pair is summed into its first register.
#[inline(always)]
unsafe fn round<V: Simd, const DISTANCE: usize>(
    square: &mut Square<V>,
    word: usize,
    add: Option<unsafe fn(V, V) -> V>,
) {
    if DISTANCE < V::BYTES / word {
        for pair in 0..if add.is_some() { DISTANCE } else { V::BYTES / word / 2 } {
            let i = pair / DISTANCE * 2 * DISTANCE + pair % DISTANCE;
            let [low, high] = zip(word, DISTANCE, square[i], square[i + DISTANCE]);
            match add {
                Some(add) => square[i] = add(low, high),
                None => [square[i], square[i + DISTANCE]] = [low, high],
            }
        }
    }
}

#[inline(always)]
unsafe fn rounds<V: Simd>(square: &mut Square<V>, word: usize, add: Option<unsafe fn(V, V) -> V>) {
    round::<V, 8>(square, word, add);
    round::<V, 4>(square, word, add);
    round::<V, 2>(square, word, add);
    round::<V, 1>(square, word, add);
}

/// `word` is 4 or 8 bytes.
#[inline(always)]
pub unsafe fn transpose<V: Simd>(square: &mut Square<V>, word: usize) {
    rounds(square, word, None)
}

/// Lane `i` of the result is the sum of the lanes of register `i`.
#[inline(always)]
pub unsafe fn fold<V: Simd>(mut square: Square<V>, word: usize, add: unsafe fn(V, V) -> V) -> V {
    rounds(&mut square, word, Some(add));
    square[0]
}
