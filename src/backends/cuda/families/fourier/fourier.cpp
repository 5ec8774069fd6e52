// Fourier transforms of a fixed length, as FFTs in shared memory.
#include "ir/fourier.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/rounding.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int64_t kComplexBytes = 16;
constexpr int64_t kThreadElements = 8;
constexpr int64_t kBlockElements = 1024;
/// The complex numbers that span the banks of shared memory, as in fourier.cuh.
constexpr int64_t kBankElements = 8;

/// None unless they make up the length. The even ones come last, which keeps a real signal's middle bin real.
Ints radices_of(int64_t length) {
  Ints radices;
  for (const int64_t radix : {11, 7, 5, 3, 8, 4, 2}) {
    for (; length > 0 && length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : Ints();
}

int64_t longest_row(const Target& target) { return target.max_shared_bytes > 80 << 10 ? 4096 : 2048; }

bool claims(const Anchor& anchor) {
  const int64_t length = anchor.node->operand(0).dim(1).constant().value_or(0);
  return length <= longest_row(anchor.target) && !radices_of(length).empty();
}

/// With `across_rows`, neighbouring threads take the same position of neighbouring rows.
std::unique_ptr<Tactic> fft_tactic(const Request& request, int64_t block_rows, bool across_rows) {
  constexpr int64_t kResidentThreads = 1024;
  const Node& node = *request.group.anchor;
  const Dim rows = node.result().dim(0);
  const Dim bins = node.result().dim(1);
  const int64_t length = node.operand(0).dim(1).value();
  const int64_t elements = block_rows * length;
  const auto threads = static_cast<int>(round_up(divide_up(elements, kThreadElements), 32));

  KernelWriter kernel(request.group, request.target, "fourier.cuh");
  kernel.declare(
      fmt::format("struct Config {{\n  static constexpr int kLength = {}, kRows = {}, kThreads = {}, kSign = {};\n"
                  "  static constexpr bool kAcrossRows = {};\n}};",
                  length, block_rows, threads, node.attributes().integer("sign"), across_rows));
  const Dim row = Dim::index("row", rows);
  const Dims at{row, Dim::index("position", length)};
  kernel.define({.name = "read_real", .value = node.operand(0), .indices = at, .coordinates = at});
  if (node.operand_count() > 1) {
    kernel.define({.name = "read_imaginary", .value = node.operand(1), .indices = at, .coordinates = at});
  } else {
    kernel.statement("const auto read_imaginary = [](Index, Index) { return splat<1>(0.0); };");
  }
  const Dim bin = Dim::index("bin", bins);
  const Lanes parts(2);
  kernel.define_epilogue({row, bin}, parts, (row * bins + bin) * 2 + parts.index);
  kernel.statement(fmt::format("fourier::run<Config, {}>({}, {}, read_real, read_imaginary, fetch, finish);",
                               join(radices_of(length), ", ", [](int64_t radix) { return std::to_string(radix); }),
                               kernel.print(rows), kernel.print(bins)));
  return generated_tactic(
      across_rows ? "FFT across rows" : "FFT", request.group,
      {{.function = kernel.finish("fourier", launch_bounds(threads)),
        .blocks_x = min(ceil_div(rows, block_rows), request.target.multiprocessors * (kResidentThreads / threads)),
        .threads = threads,
        .shared_bytes = static_cast<int>((elements + elements / kBankElements) * kComplexBytes)}});
}

void propose(const Request& request, Tactics& tactics) {
  const int64_t length = request.group.anchor->operand(0).dim(1).value();
  const int64_t rows = std::max<int64_t>(kBlockElements / length, 1);
  const int64_t neighbours = std::min(std::max(rows, kBankElements), longest_row(request.target) / length);
  // A transposed signal is read in whole sectors only if a warp goes across its rows.
  const bool is_transposed =
      std::ranges::any_of(request.group.nodes, [](const Node* node) { return node->op() == Op::kTranspose; });
  if (is_transposed && neighbours > 1) tactics.push_back(fft_tactic(request, neighbours, true));
  tactics.push_back(fft_tactic(request, rows, false));
}

/// A transform that the kernel cannot take is made of ones that it can. Short ones are left to be GEMMs.
Outcome split_transform(Rewriter& rewriter, Value root, const Target& target) {
  constexpr int64_t kLongestProduct = 128;
  if (root.op() != Op::kFourier || claims({&root.node(), target})) return Outcome::no_match();
  const int64_t length = root.operand(0).dim(1).constant().value_or(0);
  if (length <= kLongestProduct) return Outcome::no_match();
  if (radices_of(length).empty()) return rewriter.replace(root, fourier_by_chirp(root.node()));
  auto factor = static_cast<int64_t>(std::sqrt(length));
  while (length % factor != 0) --factor;
  return rewriter.replace(root, fourier_in_two_steps(root.node(), factor));
}

}  // namespace

extern const Family kFourierFamily{
    .name = "FFT",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kFourier); },
    .claims = claims,
    .propose = propose,
    .computes_operand = computes_any_operand,
    .takes_epilogue = true,
    .composite_rewrites =
        [](const Target& target) {
          return Rules{{"split_transform",
                        [&target](Rewriter& rewriter, Value root) { return split_transform(rewriter, root, target); }}};
        },
};

}  // namespace camshaft::cuda
