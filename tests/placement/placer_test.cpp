#include "placement/placer.h"

#include <gmock/gmock.h>

#include <set>

#include "placement/allowance.h"
#include "placement/promoter.h"
#include "support/property.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

// A process, the kernel and the stock in one. Addresses are given as page numbers.
class ModelProcess final : public AddressSpace, public Mover, public FrameSupply {
 public:
  static constexpr ColorByte kColors = 8;

  void map(std::size_t first, std::size_t count) {
    ranges_.push_back({first * kPageBytes, (first + count) * kPageBytes});
  }
  void touch(std::size_t first, std::size_t count) {
    for (std::size_t page = first; page < first + count; ++page) {
      color_of[page] = random_.below(kColors);
    }
  }
  void unmap_all() {
    ranges_.clear();
    color_of.clear();
  }
  [[nodiscard]] std::size_t right_pages(std::span<const ColorByte> wanted) const {
    return std::ranges::count_if(color_of, [&](const auto& entry) {
      return entry.second == wanted[entry.first % wanted.size()];
    });
  }

  std::vector<AddressRange> mappings() override { return ranges_; }
  PageSet own_pages(std::uintptr_t stretch) override {
    ++looks;
    PageSet own;
    for (std::size_t i = 0; i < kStretchPages; ++i) {
      own[i] = color_of.contains(stretch / kPageBytes + i);
    }
    return own;
  }
  bool is_huge(std::uintptr_t stretch) override { return huge.contains(stretch); }
  bool may_be_huge(std::uintptr_t stretch) override {
    return cannot_tell_huge_pages || is_huge(stretch);
  }
  std::size_t resident_pages() override { return color_of.size(); }

  std::optional<std::vector<ColorByte>> measure(Pages pages, std::size_t /*variety*/) override {
    std::vector<ColorByte> colors;
    for (const Page page : pages) {
      if (unreadable.contains(number_of(page))) {
        return std::nullopt;
      }
      colors.push_back(color_of.at(number_of(page)));
    }
    return colors;
  }
  // A pinned page takes no frame, so those after it get their predecessors'.
  std::optional<bool> move(Pages pages, std::span<const ColorByte> colors) override {
    for (std::size_t next = 0; const Page page : pages) {
      EXPECT_NE(colors[next], missing_color);
      if (!pinned.contains(number_of(page))) {
        color_of.at(number_of(page)) = colors[next++];
        ++moves;
      }
    }
    return true;
  }

  std::optional<bool> collapse(std::uintptr_t stretch) override {
    return huge.insert(stretch).second;
  }
  std::optional<bool> split(std::uintptr_t stretch) override {
    ++splits;
    huge.erase(stretch);
    return true;
  }

  [[nodiscard]] std::size_t count(ColorByte color) const override {
    return color == missing_color ? 0 : 100;
  }
  [[nodiscard]] bool is_spent() const override { return has_spent_stock; }

  std::map<std::size_t, ColorByte> color_of;
  std::set<std::size_t> pinned;
  std::set<std::size_t> unreadable;
  ColorByte missing_color = kNoColor;
  bool has_spent_stock = false;
  std::set<std::uintptr_t> huge;
  bool cannot_tell_huge_pages = false;
  std::size_t splits = 0;
  std::size_t moves = 0;
  std::size_t looks = 0;

 private:
  static std::size_t number_of(Page page) { return static_cast<std::uintptr_t>(page) / kPageBytes; }

  std::vector<AddressRange> ranges_;
  Random random_{1};
};

struct Placing {
  explicit Placing(std::vector<ColorByte> colors = {1, 4, 6}, std::size_t budget = SIZE_MAX)
      : wanted(std::move(colors)), placer(process, wanted, budget, Random(2)) {}

  // In turns of a few steps each.
  Placer::Stop pass() {
    for (;;) {
      int steps = 3;
      const Placer::Stop stop = placer.work(process, process, [&] { return steps-- > 0; });
      if (stop == Placer::Stop::kEndedPass || stop == Placer::Stop::kNeedsFrames) {
        return stop;
      }
    }
  }
  void use(std::size_t first, std::size_t count) {
    process.map(first, count);
    process.touch(first, count);
  }
  std::size_t short_of(Shortage cause) { return placer.tally().short_of(cause); }

  std::vector<ColorByte> wanted;
  ModelProcess process;
  Placer placer;
};

TEST(Placer, OnePassPlacesEachResidentPageOnceAndNoOther) {
  expect_property([] {
    const auto any = [](std::size_t end) {
      return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, end));
    };
    Placing run;
    for (std::size_t next = any(2000), left = 1 + any(5); left > 0; --left) {
      const std::size_t size = 1 + any(700);
      const std::size_t untouched = any(size);
      run.process.map(next, size);
      run.process.touch(next + untouched, any(size - untouched + 1));
      next += size + any(2) * any(900);
    }
    const std::size_t resident = run.process.resident_pages();
    run.pass();
    run.pass();
    RC_ASSERT(run.process.right_pages(run.wanted) == resident);
    RC_ASSERT(run.process.moves == resident);
    RC_ASSERT(run.placer.is_settled());
    RC_ASSERT(run.short_of(Shortage::kTime) == 0U);
  });
}

TEST(Placer, RepairsPagesThatHaveGotOtherFrames) {
  Placing run;
  run.use(512, 1024);
  run.pass();
  run.process.touch(600, 400);
  run.pass();
  EXPECT_EQ(run.process.right_pages(run.wanted), 1024);
  EXPECT_LE(run.process.moves, 1024 + 400);
  EXPECT_FALSE(run.placer.is_settled());
}

TEST(Placer, APinnedPageCostsOnlyItself) {
  Placing run;
  run.use(0, 100);
  run.process.pinned = {10, 50};
  run.process.color_of[10] = run.process.color_of[50] = 0;
  run.pass();
  EXPECT_EQ(run.process.right_pages(run.wanted), 98);
  EXPECT_EQ(run.short_of(Shortage::kKernel), 2);
}

TEST(Placer, APageThatCannotBeReadDoesNotHoldUpThePass) {
  Placing run;
  run.use(0, 1024);
  run.process.unreadable = {0};
  run.pass();
  EXPECT_EQ(run.short_of(Shortage::kTime), 512);
}

TEST(Placer, WaitsForAColorUntilTheStockIsSpent) {
  Placing run;
  run.use(0, 300);
  run.process.missing_color = 4;
  EXPECT_EQ(run.pass(), Placer::Stop::kNeedsFrames);
  run.process.has_spent_stock = true;
  EXPECT_EQ(run.pass(), Placer::Stop::kEndedPass);
  EXPECT_EQ(run.process.moves, 200);
  EXPECT_EQ(run.short_of(Shortage::kColor), 100);
}

TEST(Placer, TheBudgetCountsWhatIsPlacedNow) {
  Placing run({0}, 100);
  run.use(0, 300);
  run.pass();
  EXPECT_EQ(run.process.moves, 100);
  EXPECT_EQ(run.short_of(Shortage::kBudget), 200);
  run.process.unmap_all();
  run.use(4096, 300);
  run.pass();
  EXPECT_EQ(run.process.moves, 200);
}

TEST(Placer, LeavesHugePagesAndSparseMappingsAlone) {
  Placing run;
  run.use(500, 12 + 512);
  run.process.huge = {kStretchBytes};
  run.process.map(4096, std::size_t{1} << 28U);
  run.pass();
  EXPECT_EQ(run.process.moves, 12);
  EXPECT_EQ(run.short_of(Shortage::kHuge), 512);
  EXPECT_EQ(run.placer.tally().sparse, std::size_t{1} << 28U);
  EXPECT_LT(run.process.looks, 10);
}

TEST(Placer, MemoryThatIsFreedAtTheEndStillCountsAsUncolored) {
  Placing run;
  run.use(0, 300);
  EXPECT_EQ(run.short_of(Shortage::kTime), 300);
  run.process.unmap_all();
  EXPECT_EQ(run.short_of(Shortage::kTime), 300);
}

TEST(Placer, NewColorsMoveOnlyThePagesWhoseColorChanges) {
  Placing run;
  run.use(100, 1500);
  run.pass();
  run.process.moves = 0;
  run.placer.change_colors(run.wanted = {1, 5, 6}, true);
  EXPECT_FALSE(run.placer.has_passed());
  EXPECT_EQ(run.placer.placed_pages(), 1000);
  run.pass();
  EXPECT_EQ(run.process.moves, 500);
  run.placer.change_colors(run.wanted = {1, 6}, true);
  run.pass();
  EXPECT_TRUE(run.placer.has_passed());
  EXPECT_EQ(run.process.right_pages(run.wanted), 1500);
  EXPECT_EQ(run.placer.placed_pages(), 1500);
}

TEST(Placer, HugePagesAreSplitForFewerColors) {
  Placing run;
  run.use(512, 512);
  run.process.huge = {kStretchBytes};
  run.placer.change_colors(run.wanted, false);
  run.pass();
  EXPECT_THAT(run.process.huge, testing::IsEmpty());
  EXPECT_EQ(run.process.right_pages(run.wanted), 512);
}

TEST(Placer, AStretchThatMayBeHugeIsSplitOnce) {
  Placing run;
  run.use(512, 512);
  run.process.cannot_tell_huge_pages = true;
  run.placer.change_colors(run.wanted, false);
  run.pass();
  run.pass();
  EXPECT_EQ(run.process.splits, 1);
  EXPECT_EQ(run.process.right_pages(run.wanted), 512);
}

TEST(Placer, WithAFocusAllElseIsCold) {
  Placing run;
  run.use(0, 100);
  run.use(120, 2000);
  run.placer.focus_on(
      {{{90 * kPageBytes, 130 * kPageBytes}, {600 * kPageBytes, 605 * kPageBytes}}});
  run.pass();
  EXPECT_EQ(run.process.moves, 25);
  EXPECT_EQ(run.short_of(Shortage::kCold), 2075);
}

TEST(Promoter, WaitsUntilAStretchIsMostlyResident) {
  ModelProcess process;
  process.touch(512, 512 + 100);
  Promoter promoter(process);
  const std::array<std::uintptr_t, 2> in_use = {kStretchBytes, 2 * kStretchBytes};
  const auto turn = [&] { return promoter.work(process, in_use, [] { return true; }); };
  EXPECT_EQ(turn(), 1U);
  process.touch(1024, 400);
  for (int turns = 0; turns < 4; ++turns) {
    turn();
  }
  EXPECT_THAT(process.huge, testing::ElementsAreArray(in_use));
}

TEST(Allowance, AThriftyOneFallsToATenth) {
  Allowance allowance(0.05, true);
  const Duration at_first = allowance.usual_rest();
  allowance.spend(Allowance::kThriftAfter + 1ms);
  EXPECT_NEAR(seconds(allowance.usual_rest()) / seconds(at_first), 10, 0.01);
}

TEST(Allowance, PlacingKeepsToItsShareHoweverLongTurnsAndSearchesTake) {
  expect_property([] {
    const auto microseconds = [](int end) {
      return Duration(1us * *rc::gen::resize(100, rc::gen::inRange(0, end)));
    };
    const double share = *rc::gen::inRange(1, 101) / 100.0;
    Allowance allowance(share);
    Duration rest = allowance.usual_rest();
    Duration last_turn{};
    Duration worked{};
    Duration spent{};
    for (int turn = 0; turn < 200; ++turn) {
      worked += rest;
      allowance.begin_turn(rest, last_turn);
      const Duration length =
          std::clamp(allowance.left(), Duration{}, Allowance::kTurn) + microseconds(5000);
      last_turn = length + microseconds(3000);
      rest = allowance.end_turn(length, false);
      const Duration search = allowance.left() > Duration{} ? allowance.left() + 1ms : Duration{};
      allowance.spend(search);
      spent += last_turn + search;
      RC_ASSERT(spent <= scaled(worked, share) + 15ms);
    }
  });
}

TEST(Mappings, OnlyPrivateWritableOnesCount) {
  const auto ranges = parse_private_mappings(
      "1000-3000 rw-p 00000000 00:00 0 [heap]\n"
      "3000-4000 r--p 00000000 00:00 0\n"
      "4000-5000 rw-s 00000000 00:01 7 /dev/zero (deleted)\n"
      "200000-400000 rw-p 00000000 00:10 9 /anon_hugepage (deleted)\n"
      "7f0000000000-7f0000001000 rwxp 00000000 00:00 0\n");
  ASSERT_EQ(ranges.size(), 2);
  EXPECT_EQ(ranges[0].pages(), 2);
  EXPECT_EQ(ranges[1].start, 0x7f0000000000);
}

}  // namespace
}  // namespace cachex
