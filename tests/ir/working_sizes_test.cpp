#include "ir/working_sizes.h"

#include <gmock/gmock.h>

namespace camshaft {
namespace {

using testing::EndsWith;

class WorkingSizes : public testing::Test {
 protected:
  /// The remedy for an image of these sizes, or "none" if it meets the conditions.
  std::string remedy(const Dims& conditions, const Ints& sizes) const {
    Model model{.inputs = {{.name = "image", .dims = Dims{n, 3, h, w}}}, .graph = std::make_unique<Graph>()};
    for (const Dim& condition : conditions) model.graph->add_guard({condition, {"it does not fit", "resize it"}});
    Bindings given;
    given.bind(n, sizes[0]);
    given.bind(h, sizes[1]);
    given.bind(w, sizes[2]);
    try {
      require_working_sizes(model, given);
    } catch (const Error& error) {
      return error.diagnostics().front().remedy;
    }
    return "none";
  }

  /// Each level that is upsampled must match the one before it.
  Dims pyramid() const {
    Dims conditions;
    for (const int stride : {16, 8}) {
      for (const Dim& side : {h, w})
        conditions.push_back(equal(ceil_div(side, 2 * stride) * 2, ceil_div(side, stride)));
    }
    return conditions;
  }

  const Dim n = Dim::symbol("n");
  const Dim h = Dim::symbol("h");
  const Dim w = Dim::symbol("w");
};

TEST_F(WorkingSizes, AreLetThrough) { EXPECT_EQ(remedy(pyramid(), {1, 640, 505}), "none"); }

TEST_F(WorkingSizes, PassLaterGuardsToo) {
  EXPECT_EQ(remedy(pyramid(), {1, 500, 640}),
            "resize it. For example, give input \"image\" the shape [1, 3, 512, 640] in place of [1, 3, 500, 640]; "
            "multiples of 32 work for h");
  EXPECT_THAT(remedy(pyramid(), {2, 481, 3}), EndsWith("[2, 3, 480, 32] in place of [2, 3, 481, 3]; multiples of 32 "
                                                       "work for h; multiples of 32 work for w"));
}

TEST_F(WorkingSizes, MayBeTheLeastOrTheMost) {
  EXPECT_THAT(remedy({less_equal(7, h), less_equal(w, 512)}, {1, 2, 600}),
              EndsWith("[1, 3, 7, 512] in place of [1, 3, 2, 600]"));
}

TEST_F(WorkingSizes, NeedNotBeMultiples) {
  EXPECT_THAT(remedy({is_multiple_of(h - 1, 16)}, {1, 512, 5}), EndsWith("[1, 3, 513, 5] in place of [1, 3, 512, 5]"));
}

TEST_F(WorkingSizes, MayEqualAFarSize) {
  EXPECT_THAT(remedy({equal(h, w)}, {1, 9000, 20}), EndsWith("[1, 3, 20, 20] in place of [1, 3, 9000, 20]"));
}

TEST_F(WorkingSizes, MoveTogetherWhereOneGuardHoldsBoth) {
  EXPECT_THAT(
      remedy({equal(n * (h / 7) * (w / 7) * 49, n * h * w)}, {1, 50, 60}),
      EndsWith("[1, 3, 56, 63] in place of [1, 3, 50, 60]; multiples of 7 work for h; multiples of 7 work for w"));
}

TEST_F(WorkingSizes, AreLeftUnsaidIfNoneIsNear) {
  EXPECT_EQ(remedy({is_multiple_of(h, 100'003)}, {1, 50, 60}), "resize it");
  EXPECT_EQ(remedy({equal(h * w, 7)}, {1, kMaxExtent, (1 << 23) - 1}), "resize it");
}

}  // namespace
}  // namespace camshaft
