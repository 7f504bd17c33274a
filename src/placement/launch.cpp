#include "placement/launch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>

#include "os/futex.h"
#include "os/guest_partition.h"
#include "placement/keeper_process.h"
#include "placement/program.h"
#include "placement/supervisor.h"

namespace cachex {
namespace {

// Our library goes last, so that whatever the user preloads comes first, as it would without us.
std::string preload_list(const std::string& library) {
  const char* earlier = secure_getenv("LD_PRELOAD");
  if (earlier == nullptr || *earlier == '\0') {
    return library;
  }
  return std::string_view(earlier).ends_with(library) ? earlier
                                                      : fmt::format("{}:{}", earlier, library);
}

[[noreturn]] void execute(const Launch& what) {
  std::vector<char*> arguments;
  std::ranges::transform(what.arguments, std::back_inserter(arguments),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  arguments.push_back(nullptr);
  execvp(what.program.c_str(), arguments.data());
  const int error = errno;
  fmt::print(stderr, "cachex: cannot run {}: {}. Check its format and its interpreter\n",
             what.program.string(), errno_text(error));
  _exit(error == ENOENT ? kNotFound : kCannotExecute);
}

tl::unexpected<Error> cannot_write_report(const Launch& what) {
  return fail(Reason::kSystem,
              fmt::format("cannot write {}: {}", what.report->string(), errno_text(errno)),
              "Give --report another file");
}

// Our own output is not truncated, since /dev/stdout may be a log that is being added to.
FileDescriptor open_report(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_stream =
      equivalent(path, "/proc/self/fd/1", ignored) || equivalent(path, "/proc/self/fd/2", ignored);
  return FileDescriptor(open(
      path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (is_stream ? 0 : O_TRUNC), 0666));
}

Result<std::filesystem::path> find_library() {
  if (!kIsX86) {
    return fail(Reason::kUnsupported, kColorsNeedX86);
  }
  // With no length, madvise only says whether it knows the advice.
  if (madvise(nullptr, 0, MADV_POPULATE_WRITE) != 0) {
    return fail(Reason::kUnsupported, "this kernel is too old", "Use Linux 5.14 or later");
  }
  std::error_code error;
  const auto directory = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error) {
    return fail(Reason::kSystem, "cannot read /proc/self/exe", "Mount /proc");
  }
  const auto installed = directory.parent_path() / "lib" / "cachex";
  for (const auto& place : {directory, installed}) {
    if (access((place / kPreloadLibrary).c_str(), R_OK) == 0) {
      return place / kPreloadLibrary;
    }
  }
  return fail(Reason::kSystem,
              fmt::format("{} is in neither {} nor {}", kPreloadLibrary, directory.string(),
                          installed.string()),
              "Install cachex completely");
}

// NOLINTBEGIN(concurrency-mt-unsafe): the launcher has one thread.
void pass_on_to_program(const KeeperNews& news, const std::string& library) {
  setenv("LD_PRELOAD", preload_list(library).c_str(), 1);
  setenv(kPlanVariable, news.plan_variable.data(), 1);
  // A huge page has every color.
  if (!news.outcome.keeps_huge_pages) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  }
}
// NOLINTEND(concurrency-mt-unsafe)

Result<KeeperNews*> start_placing(const Launch& what, bool keeper_warns) {
  const Result<std::filesystem::path> path = find_library();
  CACHEX_TRY(path);
  const FileDescriptor library(open(path->c_str(), O_RDONLY | O_CLOEXEC));
  const Result<> preloadable = check_preloadable(what.program);
  const Result<KeeperNews*> news = start_keeper(what, library, keeper_warns);
  if (!news || (*news)->state != KeeperNews::State::kServing) {
    return news;
  }
  if (!preloadable) {
    warn_of_ordinary_pages(preloadable.error().message());
    (*news)->warner.silence();
    return news;
  }
  // LD_PRELOAD has no way to quote these characters, so a path that has one is given through /proc.
  const bool is_plain = path->string().find_first_of(" :$") == std::string::npos;
  pass_on_to_program(**news, is_plain
                                 ? path->string()
                                 : fmt::format("/proc/{}/fd/{}", (*news)->process, library.get()));
  return news;
}

// Such a process would inherit the keeper as a child, and might wait for it.
bool adopts_orphans() {
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return getpid() == 1 || is_subreaper != 0;
}

Result<int> run_and_report(const Launch& what, const FileDescriptor& report, KeeperNews& news) {
  const Instant start = steady_now();
  const Result<ProgramEnd> end = supervise([&] { execute(what); });
  CACHEX_TRY(end);
  const RunFacts facts{.startup = start - what.began,
                       .command = steady_now() - start,
                       .exit_status = shell_status(end->wait_status)};
  RunOutcome outcome = news.outcome;
  outcome.note_resident(end->peak_resident_bytes / kPageBytes);
  if (news.state == KeeperNews::State::kServing) {
    news.warner.warn_at_end(outcome);
  }
  if (const std::string text = run_report(outcome, facts);
      report && write(report.get(), text.data(), text.size()) != std::ssize(text)) {
    return cannot_write_report(what);
  }
  end_with(end->wait_status);
}

}  // namespace

Result<int> launch(Launch what) {
  const FileDescriptor report = what.report ? open_report(*what.report) : FileDescriptor();
  if (what.report && !report) {
    return cannot_write_report(what);
  }
  const bool stays = what.report || adopts_orphans();
  const Result<KeeperNews*> started = start_placing(what, !stays);
  if (!started) {
    warn_of_ordinary_pages(started.error().message());
  }
  KeeperNews none;
  KeeperNews& news = *started.value_or(&none);
  if (news.state == KeeperNews::State::kRefused) {
    return news.exit_status;
  }
  if (what.takes_smbios && news.state == KeeperNews::State::kServing &&
      check_preloadable(what.program)) {
    const GuestPartition partition{news.outcome.chosen_colors(), news.outcome.colors};
    what.arguments.insert(what.arguments.end(), {"-smbios", smbios_option(partition)});
  }
  if (!stays) {
    execute(what);
  }
  return run_and_report(what, report, news);
}

}  // namespace cachex
