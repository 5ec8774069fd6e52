#include "shape/dim.h"

#include <camshaft/error.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace camshaft {
namespace {

TEST(Dim, HasOneFormForEqualPolynomials) {
  const Dim h = Dim::symbol("h");
  const Dim w = Dim::symbol("w");
  EXPECT_EQ((h + 1) * (w + 2), w * h + 2 + 2 * h + w);
  EXPECT_EQ(h * w - w * h, 0);
  EXPECT_NE(h, Dim::symbol("h"));
  EXPECT_EQ(to_string((h + 1) / 2 * w - 3), "w * ((h + 1) / 2) - 3");
}

TEST(Dim, DivisionCancelsSymbolicFactors) {
  const Dim batch = Dim::symbol("batch");
  const Dim length = Dim::symbol("length");
  EXPECT_EQ(batch * length * 384 / (batch * length * 32), 12);
  EXPECT_EQ(batch * (length + 1) * 6 / (2 * length + 2), batch * 3);
  EXPECT_EQ(((length + 1) / 2 + 1) / 2, (length + 3) / 4);
}

// The product has over a thousand terms. A search that copies it for each of them does not end in good time.
TEST(Dim, GivesUpOnProofsAboutLongProducts) {
  Bindings sizes;
  Dim count = 1;
  for (int axis = 0; axis < 5; ++axis) {
    const Dim a = Dim::symbol("a");
    const Dim b = Dim::symbol("b");
    count *= select(less(a, b), a + 2, b);
    sizes.bind(a, 1);
    sizes.bind(b, 2);
  }
  const Dim other = Dim::symbol("other");
  sizes.bind(other, 243);
  EXPECT_FALSE(provably_le(count, other));
  EXPECT_EQ(sizes.evaluate(equal(count, other)), 1);
  EXPECT_EQ(sizes.evaluate(recombine_digits(other % 7 * count)), 5 * 243);
  EXPECT_EQ(sizes.evaluate(substitute(count / 4 + other, other, 1)), 61);
}

TEST(Dim, IndexArithmeticUndoesItself) {
  const Dim width = Dim::symbol("width");
  const Dim row = Dim::index("row", 1000);
  const Dim column = Dim::index("column", width);
  EXPECT_EQ((row * width + column) / width, row);
  EXPECT_EQ((row * width + column) % width, column);
  EXPECT_EQ(recombine_digits(row / 12 * 12 + row / 4 % 3 * 4 + row % 4), row);
}

TEST(Dim, ALaneDropsOutOfWhatItCannotChange) {
  const Dim pack = Dim::index("pack", 1000);
  const Dim lane = Dim::index("lane", 8);
  EXPECT_EQ((pack * 8 + lane) / 64, pack / 8);
  EXPECT_EQ((pack * 8 + lane) % 64, pack % 8 * 8 + lane);
  EXPECT_FALSE(mentions(less(pack * 8 + lane, 64), lane));
  EXPECT_TRUE(mentions(less(pack * 8 + lane, 60), lane));
}

TEST(Dim, ProvesThroughAtomsAndOtherwiseSaysUnknown) {
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  EXPECT_TRUE(provably_le(min(n, 512), n));
  EXPECT_TRUE(provably_le(n / 2 * 2, n));
  EXPECT_TRUE(provably_different(2 * n, 1));
  EXPECT_FALSE(provably_le(n, m));
  EXPECT_FALSE(provably_different(n, m));
  EXPECT_EQ(min(n, Interval::kHighest), n);
}

TEST(Dim, OverflowIsAnError) {
  const Dim n = Dim::symbol("n");
  EXPECT_THROW(Dim(Interval::kHighest) + 1, Error);
  Bindings bindings;
  bindings.bind(n, kMaxExtent);
  EXPECT_THROW(bindings.evaluate(n * n), Error);
}

/// An expression, with its value worked out by plain arithmetic at each of several points.
constexpr size_t kPoints = 12;
struct Sample {
  Dim dim;
  std::array<int64_t, kPoints> values;
};

int64_t floor_of(int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; }

class RandomExpressions {
 public:
  explicit RandomExpressions(unsigned seed) : random_(seed) {
    const Sample extent = add_symbol(Dim::symbol("n", {1, 40}), [&](size_t) { return between(1, 40); });
    add_symbol(Dim::symbol("signed", {-30, 30}), [&](size_t) { return between(-30, 30); });
    add_symbol(Dim::index("lane", 8), [&](size_t) { return between(0, 7); });
    add_symbol(Dim::index("i", extent.dim), [&](size_t point) { return between(0, extent.values[point] - 1); });
    add_symbol(Dim::symbol("size"), [&](size_t) { return between(0, 50); });
  }

  const Bindings& point(size_t number) const { return points_[number]; }

  Sample make(int depth) {
    if (depth == 0) return between(0, 2) == 0 ? number(between(-9, 16)) : symbols_[between(0, 4)];
    const Sample a = make(depth - 1);
    const Sample b = make(static_cast<int>(between(0, depth - 1)));
    const Sample divisor = between(0, 3) == 0 ? symbols_.front() : number(between(1, 16));
    switch (between(0, 9)) {
      case 0: return combine(a.dim + b.dim, a, b, std::plus());
      case 1: return combine(a.dim - b.dim, a, b, std::minus());
      case 2: return combine(a.dim * divisor.dim, a, divisor, std::multiplies());
      case 3: return combine(a.dim / divisor.dim, a, divisor, floor_of);
      case 4:
        return combine(a.dim % divisor.dim, a, divisor, [](int64_t x, int64_t y) { return x - floor_of(x, y) * y; });
      case 5: return combine(min(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
      case 6: return combine(max(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
      case 7: return combine(less(a.dim, b.dim), a, b, std::less());
      case 8: return combine(equal(a.dim, b.dim), a, b, std::equal_to());
      default:
        return combine(select(less_equal(a.dim, 3), b.dim, a.dim), a, b,
                       [](int64_t x, int64_t y) { return x <= 3 ? y : x; });
    }
  }

 private:
  int64_t between(int64_t low, int64_t high) { return std::uniform_int_distribution<int64_t>(low, high)(random_); }

  static Sample number(int64_t value) {
    Sample sample{value};
    sample.values.fill(value);
    return sample;
  }

  Sample add_symbol(const Dim& symbol, const std::function<int64_t(size_t)>& draw) {
    Sample sample{symbol};
    for (size_t point = 0; point < kPoints; ++point) points_[point].bind(symbol, sample.values[point] = draw(point));
    return symbols_.emplace_back(sample);
  }

  static Sample combine(const Dim& dim, const Sample& a, const Sample& b,
                        const std::function<int64_t(int64_t, int64_t)>& function) {
    Sample sample{dim};
    std::transform(a.values.begin(), a.values.end(), b.values.begin(), sample.values.begin(), function);
    return sample;
  }

  std::mt19937 random_;
  std::array<Bindings, kPoints> points_;
  std::vector<Sample> symbols_;
};

TEST(Dim, SimplifyingNeverChangesAValueOrBreaksABound) {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomExpressions expressions(seed);
    const Sample sample = expressions.make(static_cast<int>(2 + seed % 4));
    const Dim recombined = recombine_digits(sample.dim);
    for (size_t point = 0; point < kPoints; ++point) {
      const int64_t value = sample.values[point];
      ASSERT_EQ(expressions.point(point).evaluate(sample.dim), value)
          << "seed " << seed << ": " << to_string(sample.dim);
      ASSERT_EQ(expressions.point(point).evaluate(recombined), value) << "seed " << seed;
      ASSERT_TRUE(sample.dim.bounds().min <= value && value <= sample.dim.bounds().max) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace camshaft
