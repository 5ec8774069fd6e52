#include "runtime/memory_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace camshaft {
namespace {

struct Problem {
  std::vector<Temporary> temporaries;  ///< One for each step.
  Dependencies producers;

  void add_step(size_t bytes, const std::vector<int>& reads) {
    const int step = static_cast<int>(producers.size());
    for (const int producer : reads) temporaries[producer].users.push_back(step);
    producers.push_back(reads);
    temporaries.push_back({bytes, {step}});
  }
};

Problem random_problem(unsigned seed) {
  std::mt19937 random(seed);
  Problem problem;
  for (int step = 0; step < 80; ++step) {
    std::vector<int> reads(step == 0 ? 0 : random() % 4);
    for (int& producer : reads) producer = step - 1 - static_cast<int>(random() % std::min(step, 8));
    problem.add_step(random() % (size_t{1} << random() % 16), reads);
  }
  return problem;
}

std::vector<std::set<int>> ancestors_of(const Dependencies& after) {
  std::vector<std::set<int>> ancestors(after.size());
  for (size_t step = 0; step < after.size(); ++step) {
    for (const int parent : after[step]) {
      ancestors[step].insert(parent);
      ancestors[step].insert(ancestors[parent].begin(), ancestors[parent].end());
    }
  }
  return ancestors;
}

void expect_safe(const Problem& problem, const MemoryPlan& plan) {
  const std::vector<std::set<int>> ancestors = ancestors_of(plan.after);
  const auto end_of = [&](size_t index) { return plan.offsets[index] + problem.temporaries[index].bytes; };
  for (size_t later = 0; later < problem.temporaries.size(); ++later) {
    EXPECT_EQ(plan.offsets[later] % kArenaAlignment, 0U);
    EXPECT_LE(end_of(later), plan.arena_bytes);
    for (const int producer : problem.producers[later]) EXPECT_TRUE(ancestors[later].contains(producer));
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (std::max(plan.offsets[earlier], plan.offsets[later]) >= std::min(end_of(earlier), end_of(later))) continue;
      for (const int user : problem.temporaries[earlier].users) EXPECT_TRUE(ancestors[later].contains(user));
    }
  }
}

TEST(MemoryPlanTest, SharedMemoryIsAlwaysOrdered) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Problem problem = random_problem(seed);
    expect_safe(problem, plan_memory(problem.temporaries, problem.producers, false));
    const MemoryPlan side_by_side = plan_memory(problem.temporaries, problem.producers, true);
    expect_safe(problem, side_by_side);
    EXPECT_EQ(ancestors_of(side_by_side.after), ancestors_of(problem.producers));
  }
}

TEST(MemoryPlanTest, EveryWriterOfABufferFollowsItsEarlierTenants) {
  // Steps 2 and 3 write parts of one buffer, when that of step 0 is free.
  const auto shares_first_buffer = [](const std::vector<int>& reads_of_second_writer) {
    const std::vector<Temporary> temporaries = {{1024, {0, 1}}, {256, {1, 2, 3}}, {1024, {2, 3, 4}, {3}}};
    const MemoryPlan plan = plan_memory(temporaries, {{}, {0}, {1}, reads_of_second_writer, {2, 3}}, true);
    return plan.offsets[2] == plan.offsets[0];
  };
  EXPECT_TRUE(shares_first_buffer({1}));
  EXPECT_FALSE(shares_first_buffer({}));
}

TEST(MemoryPlanTest, AChainOfAnyLengthAlternatesBetweenTwoPlaces) {
  for (const int length : {100, 100000}) {
    Problem chain;
    chain.add_step(1024, {});
    for (int step = 1; step < length; ++step) chain.add_step(1024, {step - 1});
    EXPECT_EQ(plan_memory(chain.temporaries, chain.producers, true).arena_bytes, 2048U);
  }
}

TEST(MemoryPlanTest, ManyLargeBranchesTakeTurns) {
  constexpr size_t kLarge = size_t{100} << 20;
  Problem fan;
  for (int branch = 0; branch < 20; ++branch) {
    fan.add_step(kLarge, {});
    fan.add_step(0, {2 * branch});
  }
  const MemoryPlan plan = plan_memory(fan.temporaries, fan.producers, true);
  EXPECT_EQ(plan.arena_bytes, kLarge);
  expect_safe(fan, plan);
}

}  // namespace
}  // namespace camshaft
