#include <gmock/gmock.h>
#include <sys/wait.h>

#include <sstream>

#include "machine/linux/anonymous_arena.h"
#include "machine/linux/real_core.h"
#include "machine/linux/shared_file.h"
#include "support/scratch_tree.h"

namespace cachex {
namespace {

using testing::HasSubstr;

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

bool is_resident(Page page) {
  unsigned char state = 0;
  return mincore(reinterpret_cast<void*>(page), kPageBytes, &state) == 0 && (state & 1U) != 0;
}

std::vector<Page> populated(Arena& arena, std::size_t count) {
  std::vector<Page> pages = arena.grow(count).value();
  RealCore(nullptr, Instant::max()).populate(pages);
  return pages;
}

TEST(AnonymousArena, GivesBackAllButTheKeptPages) {
  AnonymousArena arena;
  // One of the kernel's pages may hold several of ours.
  const std::size_t several = getpagesize() / kPageBytes;
  const std::vector<Page> pages = populated(arena, 16 * several);
  arena.keep_only(std::vector{pages[10 * several - 1], pages[3 * several], pages[4 * several]});
  for (std::size_t i = 0; i < 16; ++i) {
    EXPECT_EQ(is_resident(pages[i * several]), i == 3 || i == 4 || i == 9) << i;
  }
}

TEST(AnonymousArena, PagesAreUniqueAndOutOfReachOfHugePagesKsmAndFork) {
  AnonymousArena arena;
  const std::vector<Page> pages = populated(arena, 64);
  std::set<std::uint64_t> contents;
  for (const Page page : pages) {
    contents.insert(*reinterpret_cast<std::uint64_t*>(page));
  }
  EXPECT_EQ(contents.size(), pages.size());

  std::ostringstream start;
  start << '\n' << std::hex << static_cast<std::uintptr_t>(pages[0]) << '-';
  const std::string maps = read_file("/proc/self/smaps");
  const std::size_t at = maps.find("VmFlags:", maps.find(start.str()));
  const std::string flags = maps.substr(at, maps.find('\n', at) - at);
  EXPECT_THAT(flags, HasSubstr(" dc"));
  EXPECT_THAT(flags, testing::Not(HasSubstr(" mg")));
  if (std::filesystem::exists("/sys/kernel/mm/transparent_hugepage")) {
    EXPECT_THAT(flags, HasSubstr(" nh"));
  }
}

TEST(AnonymousArena, TheKernelHoldsThePinnedPagesAsBuffers) {
  AnonymousArena arena;
  const std::vector<Page> pages = populated(arena, 32);
  if (arena.pin(std::vector{pages[1], pages[2], pages[20]}) < 3) {
    GTEST_SKIP() << "io_uring is not allowed here";
  }
  std::string descriptors;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
    descriptors += read_file(entry.path());
  }
  for (const auto& [page, bytes] : {std::pair(pages[1], 8192), std::pair(pages[20], 4096)}) {
    std::ostringstream buffer;
    buffer << std::hex << static_cast<std::uintptr_t>(page) << '/' << std::dec << bytes;
    EXPECT_THAT(descriptors, HasSubstr(buffer.str()));
  }
}

TEST(AnonymousArena, AnImpossibleSizeIsAnError) {
  EXPECT_EQ(AnonymousArena().grow(std::size_t{1} << 50U).error().reason, Reason::kMemory);
}

TEST(SharedFile, AppearsWholeAndReadOnlyWithTheSamePages) {
  const ScratchTree tree("/dev/shm");
  const auto written = create_shared_file(tree / "palette", 8).value();
  *reinterpret_cast<int*>(written->pages()[5]) = 42;
  EXPECT_FALSE(open_shared_file(tree / "palette"));
  ASSERT_TRUE(written->publish("a label", just(written->pages()[5])));

  const auto read = open_shared_file(tree / "palette");
  ASSERT_TRUE(read);
  EXPECT_EQ(read->label(), "a label");
  EXPECT_FALSE(is_resident(read->pages()[4]));
  EXPECT_EQ(*reinterpret_cast<const int*>(read->pages()[5]), 42);
  EXPECT_EQ(std::filesystem::status(tree / "palette").permissions(), std::filesystem::perms{0444});
}

TEST(SharedFile, OneThatOthersCouldHavePlantedIsIgnored) {
  const ScratchTree tree("/dev/shm");
  ASSERT_TRUE(create_shared_file(tree / "real", 1).value()->publish("label", {}));
  std::filesystem::create_symlink(tree / "real", tree / "link");
  EXPECT_FALSE(open_shared_file(tree / "link"));
  tree.write("empty", "");
  EXPECT_FALSE(open_shared_file(tree / "empty"));
  if (chown((tree / "real").c_str(), 12345, -1) != 0) {
    std::filesystem::permissions(tree / "real", std::filesystem::perms{0666});
  }
  EXPECT_FALSE(open_shared_file(tree / "real"));
}

}  // namespace
}  // namespace cachex
