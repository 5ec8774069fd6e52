// The tactics, by the anchor that they serve. Those named try_ give null where they do not apply.
#pragma once

#include <memory>

#include "backends/cpu/tactic.h"

namespace camshaft::cpu {

using TacticPtr = std::unique_ptr<const Tactic>;

/// For a group with no anchor.
TacticPtr make_loop(Site& site);

TacticPtr make_reduce(Site& site);
/// For the node that join_extremes() makes.
TacticPtr make_range_search(Site& site);
TacticPtr make_extreme_search(Site& site);
TacticPtr make_prefix(Site& site);
TacticPtr make_sort(Site& site);
TacticPtr make_scatter(Site& site);
TacticPtr make_pool(Site& site);
bool suits_small_pool(const Window& window);
TacticPtr try_small_pool(Site& site);
TacticPtr try_planar_pool(Site& site);
TacticPtr make_nonzero(Site& site);
TacticPtr make_nms(Site& site);

/// Softmax over the last axis, and the norms, in float32.
TacticPtr make_normalization(Site& site);

/// In float32.
TacticPtr make_attention(Site& site);
TacticPtr make_mask_spans(Site& site);
TacticPtr make_sample(Site& site);
TacticPtr make_routed_product(Site& site);
TacticPtr make_recurrent_layer(Site& site);

/// In float64.
TacticPtr make_fourier(Site& site);
TacticPtr make_elimination(Site& site);

TacticPtr try_short_product(Site& site);
TacticPtr try_narrow_product(Site& site);
TacticPtr try_blocked_product(Site& site);
TacticPtr try_depthwise_conv(Site& site);
TacticPtr try_winograd_conv(Site& site);

/// For the composites that suit them.
bool suits_integer_product(const Node& product);
TacticPtr make_integer_product(Site& site);
bool suits_packed_product(const Node& product);
TacticPtr make_packed_product(Site& site);
bool suits_planar_conv(const Node& conv);
TacticPtr make_planar_conv(Site& site);

TacticPtr try_onednn_conv(Site& site);
/// Any type and any shape, empty operands included.
TacticPtr make_general_matmul(Site& site);
TacticPtr make_general_conv(Site& site);

}  // namespace camshaft::cpu
