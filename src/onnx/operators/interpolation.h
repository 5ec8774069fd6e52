// Reading an image between its pixels.
#pragma once

#include <vector>

#include "ir/builder.h"
#include "ir/composites.h"

namespace camshaft {

/// One pixel along one axis that a sample draws on.
struct Tap {
  Value position;  ///< A whole number, as a float or an int64. It may lie outside the image.
  Value weight;    ///< Null stands for 1.
  Value counts;    ///< A bool. Where it is false the pixel reads as zero. Null stands for true.
  /// Whether it stands for several, along an extra first axis, so that one formula serves them all. It is then alone.
  bool is_stacked = false;
};
using Taps = std::vector<Tap>;

Taps nearest_taps(Value coordinate);
Taps linear_taps(Value coordinate);
/// These two are stacked.
Taps stacked_linear_taps(Value coordinate);
/// Keys' cubic convolution, with a = -0.75.
Taps cubic_taps(Value coordinate);
/// Makes the taps that lie outside [0, extent) read as zero.
Taps zero_outside(Taps taps, const Dim& extent);
/// The same for an extent that is a float tensor.
Taps zero_outside(Taps taps, Value extent);
/// Each pair of a row's tap and a column's, as a tap into images that lie end to end along one axis. `start` and
/// `width` are int64, and tell of each sample's image. All the taps must have weights and `counts`.
Taps flattened_taps(const Taps& rows, const Taps& columns, Value start, Value width);

/// One weighted pixel for each way to choose a tap on every axis: their sum is the sample. `image` is
/// [leading..., spatial..., channels], and `leading` holds indices for its leading axes. Positions are clamped to the
/// image. The results have the shape that the indices and taps broadcast to, and then the channels.
Values weighted_pixels(Value image, const Values& leading, const std::vector<Taps>& taps);
Value interpolate(Value image, const Values& leading, const std::vector<Taps>& taps);
/// The same as one `sample`, which suits taps that differ at every place. They must all have weights.
Value interpolate_at_once(Value image, const Values& leading, const std::vector<Taps>& taps);
/// The taps' indices and weights, of the shape `dims` and then one entry for each tap.
WeightedIndices tap_table(const Taps& taps, const Dim& extent, const Dims& dims);

}  // namespace camshaft
