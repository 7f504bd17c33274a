#include "placement/shared_plan.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sys/file.h>
#include <sys/shm.h>

#include <thread>

#include "machine/linux/linux_machine.h"
#include "machine/linux/real_core.h"
#include "os/affinity.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeForAttempts = 5s;
constexpr int kMovesPerFilter = 40;

// Two first runs at once would each publish a palette, and number the colors differently.
FileDescriptor wait_to_publish_alone(Machine& machine) {
  if (!machine.published_pages().empty()) {
    return FileDescriptor();
  }
  FileDescriptor lock(open(palette_lock_path().c_str(),
                           O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  const Instant end = machine.now() + 15s;
  while (lock && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && machine.now() < end &&
         machine.published_pages().empty()) {
    std::this_thread::sleep_for(10ms);
  }
  return lock;
}

long migrate(Pages adjacent) {
  return syscall(SYS_mbind, adjacent.empty() ? Page{} : adjacent[0], adjacent.size() * kPageBytes,
                 MPOL_DEFAULT, nullptr, 0, MPOL_MF_MOVE);
}

// Other users may read the segment, since a server's workers often change their user. It holds no
// secret.
Result<SharedPlan> create_segment(const SorterSettings& settings) {
  // A later calibration may want larger filters.
  const std::size_t room = settings.colors * settings.pages_per_filter * 3 / 2;
  const std::size_t bytes = (PlacementPlan::kFirstFilterPage + room) * kPageBytes;
  const int segment = shmget(IPC_PRIVATE, bytes, 0644);
  void* start = shmat(segment, nullptr, 0);
  const int error = errno;
  // Linux lets processes attach a removed segment for as long as one has it.
  shmctl(segment, IPC_RMID, nullptr);
  if (start == MAP_FAILED) {
    return fail(Reason::kSystem,
                fmt::format("cannot make System V shared memory: {}", errno_text(error)),
                "Allow shmget, and check kernel.shmmni");
  }
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return SharedPlan{segment, new (start) PlacementPlan{}, Classifier(settings, {}), {}, room,
                    nullptr};
}

std::vector<ColorByte> sort_here(const Classifier& classifier, Pages of_one_color) {
  RealCore core(nullptr, Instant::max());
  Random random = Random::unpredictable();
  return classifier.sort(core, of_one_color, 1, random);
}

// Moves the pages to that color in the way that a program's will be moved.
Result<> make_filter(Pages pages, ColorByte color, const Classifier& classifier,
                     FrameStock& stock) {
  for (int moves = 0; moves < kMovesPerFilter; ++moves) {
    const std::vector<ColorByte> found = sort_here(classifier, pages);
    const auto right = std::ranges::find_if(found, [&](ColorByte c) { return c != color; });
    const Pages wrong = pages.subspan(right - found.begin());
    if (wrong.empty()) {
      return {};
    }
    while (stock.count(color) < wrong.size() && !stock.is_spent()) {
      stock.dig();
    }
    if (stock.count(color) < wrong.size()) {
      return fail(Reason::kColors, "the kernel's free memory lacks some color",
                  "Try again, with more memory free");
    }
    stock.hand_over(std::vector(wrong.size(), color));
    migrate(wrong);
  }
  return fail(Reason::kColors, "pages do not get the frames that were chosen for them",
              "If that lasts, please report it with the output of uname -r");
}

// The model's own filters are pages of known colors.
bool sorts_as_model(const Classifier& classifier, const ColorModel& model) {
  Color color = 0;
  return std::ranges::all_of(model.filters.by_color, [&](Pages filter) {
    return std::ranges::count(sort_here(classifier, filter), color++) + 1 >= std::ssize(filter);
  });
}

Result<> make_filters(SharedPlan& shared, const ColorModel& model, const Classifier& by_model,
                      std::size_t memory_limit) {
  const std::size_t size = by_model.settings().pages_per_filter;
  FrameStock stock(by_model);
  stock.limit_to(memory_limit / 4 / kPageBytes);
  const Pages pages = shared.classifier.filters();
  RealCore(nullptr, Instant::max()).populate(pages);
  for (Color color = 0; color < by_model.settings().colors; ++color) {
    CACHEX_TRY(make_filter(pages.subspan(color * size, size), color, by_model, stock));
  }
  // Pinning comes before the test, since it can move a page.
  shared.pins->pin(pages);
  if (!sorts_as_model(shared.classifier, model)) {
    return fail(Reason::kColors, "the color filters fail their test",
                "Another tenant keeps the core too busy: try again");
  }
  return {};
}

// Makes the segment's filters anew, after the model's.
Result<> adopt_model(SharedPlan& shared, const ColorModel& model, std::size_t memory_limit) {
  const Classifier by_model(model.calibration, model.filters);
  const SorterSettings& settings = by_model.settings();
  std::vector<Page> filters(settings.colors * settings.pages_per_filter);
  if (settings.colors != shared.classifier.settings().colors ||
      filters.size() > shared.filter_room) {
    return fail(Reason::kColors, "the CPU has changed");
  }
  shared.plan->list_filters(filters);
  // The kernel does not migrate a page that the program's processes have mapped too.
  shared.pins->pin({});
  madvise(reinterpret_cast<void*>(filters[0]), shared.filter_room * kPageBytes, MADV_REMOVE);
  shared.plan->sorter = settings;
  shared.plan->palette_epoch = model.naming.epoch;
  shared.classifier = Classifier(settings, std::move(filters));
  shared.naming = model.naming;
  const Affinity everywhere = Affinity::of_process();
  Affinity(just(CpuId{sched_getcpu()})).apply(0);
  Result<> made = make_filters(shared, model, by_model, memory_limit);
  everywhere.apply(0);
  return made;
}

Result<SharedPlan> share_model(Machine& machine, const ColorModel& model,
                               std::size_t memory_limit) {
  Result<SharedPlan> shared =
      create_segment(Classifier(model.calibration, model.filters).settings());
  CACHEX_TRY(shared);
  shared->pins = machine.new_arena();
  const Result<> made = adopt_model(*shared, model, memory_limit);
  if (!made) {
    shmdt(shared->plan);
  }
  CACHEX_TRY(made);
  return shared;
}

// Learns the colors and calls `use` with the machine, the model and the memory limit, until that
// succeeds or the time is up.
template <typename Value>
Result<Value> with_model(std::size_t memory_limit, const auto& use) {
  LinuxMachine machine;
  TopologyTracker tracker(machine);
  TaskRunner runner(machine, tracker);
  Random random = Random::unpredictable();
  const FileDescriptor lock = wait_to_publish_alone(machine);
  memory_limit = std::min(memory_limit, machine.memory().available_bytes);
  // An attempt that fails frees its pages, and they merge with those of the color that it lacked.
  for (const Instant end = machine.now() + kTimeForAttempts;;) {
    Result<Value> used =
        learn_colors(runner, std::nullopt, memory_limit, random)
            .and_then([&](const ColorModel& model) { return use(machine, model, memory_limit); });
    if (used || used.error().reason != Reason::kColors || machine.now() > end) {
      return used;
    }
  }
}

}  // namespace

std::filesystem::path palette_lock_path() {
  return LinuxMachine::default_shared_paths().back() += ".lock";
}

std::size_t SharedPlan::attached_processes() const {
  shmid_ds status{};
  shmctl(segment, IPC_STAT, &status);
  return status.shm_nattch;
}

Result<SharedPlan> share_plan(std::size_t memory_limit) {
  if (migrate({}) != 0) {
    return fail(Reason::kUnsupported,
                fmt::format("the kernel does not move pages for cachex: {}", errno_text(errno)),
                "It needs CONFIG_NUMA, and a container needs CAP_SYS_NICE, for which its seccomp "
                "profile allows mbind");
  }
  return with_model<SharedPlan>(memory_limit, share_model);
}

Result<> renew_filters(SharedPlan& shared, std::size_t memory_limit) {
  return with_model<void>(memory_limit, [&](Machine&, const ColorModel& model, std::size_t limit) {
    return adopt_model(shared, model, limit);
  });
}

}  // namespace cachex
