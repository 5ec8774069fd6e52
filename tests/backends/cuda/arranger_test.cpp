#include "backends/cuda/arranger.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

namespace camshaft::cuda {
namespace {

using testing::ElementsAre;

constexpr unsigned kTileBytes = 64 << 10;

std::vector<bool> directions(const std::vector<LaunchShape>& shapes) {
  Arranger arranger(typical_target(90));
  std::vector<bool> go_back;
  for (LaunchShape shape : shapes) {
    go_back.push_back(shape.can_go_back && arranger.next_goes_back());
    arranger.arrange(shape);
  }
  return go_back;
}

std::vector<bool> paddings(int architecture, const std::vector<LaunchShape>& shapes) {
  const Target target = typical_target(architecture);
  Arranger arranger(target);
  std::vector<bool> are_padded;
  for (const LaunchShape& given : shapes) {
    LaunchShape shape = given;
    arranger.arrange(shape);
    EXPECT_LE(shape.shared_bytes, most_shared_bytes(given.shared_bytes, target));
    EXPECT_LE(shape.shared_bytes, target.max_shared_bytes);
    are_padded.push_back(shape.shared_bytes > given.shared_bytes);
  }
  return are_padded;
}

TEST(Arranger, LargeKernelsBeginWhereTheLastOneEnded) {
  const LaunchShape either{.blocks_x = 1000, .can_go_back = true};
  const LaunchShape forwards{.blocks_x = 1000};
  const LaunchShape small{.blocks_x = 2};
  EXPECT_THAT(directions({either, either, either}), ElementsAre(true, false, true));
  EXPECT_THAT(directions({either, forwards, either}), ElementsAre(true, false, true));
  EXPECT_THAT(directions({either, small, either}), ElementsAre(true, false, false));
}

TEST(Arranger, EveryOtherKernelOfOneWaveKeepsItsBlocksApart) {
  const LaunchShape wave{.blocks_x = 100, .shared_bytes = kTileBytes};
  EXPECT_THAT(paddings(90, {wave, wave, wave}), ElementsAre(true, false, true));
}

TEST(Arranger, OtherKernelsKeepTheirSharedMemory) {
  const LaunchShape many{.blocks_x = 1000, .shared_bytes = kTileBytes};
  const LaunchShape without_tiles{.blocks_x = 100, .shared_bytes = 512};
  const LaunchShape alone_already{.blocks_x = 100, .shared_bytes = 3 * kTileBytes};
  EXPECT_THAT(paddings(90, {many, without_tiles, alone_already}), ElementsAre(false, false, false));
  EXPECT_THAT(paddings(80, {{.blocks_x = 100, .shared_bytes = kTileBytes}}), ElementsAre(false));
}

}  // namespace
}  // namespace camshaft::cuda
