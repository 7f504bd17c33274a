#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "agent/one_reading.h"
#include "cli/command.h"
#include "cli/progress_line.h"
#include "config/quantities.h"
#include "machine/linux/linux_machine.h"
#include "recording/gate.h"
#include "recording/recording.h"
#include "recording/sampler.h"
#include "report/wording.h"

namespace cachex {
namespace {

using namespace std::chrono_literals;

bool wants_color() {
  const char* no_color = secure_getenv("NO_COLOR");
  return isatty(STDOUT_FILENO) != 0 && (no_color == nullptr || *no_color == '\0');
}

// While it lives, SIGINT and SIGTERM end the measuring and not the process.
class StopOnSignal {
 public:
  explicit StopOnSignal(LinuxMachine& machine) {
    stoppable = &machine;
    // Stopping is one store and one system call, and so is safe in a handler.
    handle([](int) { stoppable.load()->stop(); });
  }
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal() { handle(SIG_DFL); }

 private:
  static void handle(void (*handler)(int)) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    for (const int signal : {SIGINT, SIGTERM}) {
      sigaction(signal, &action, nullptr);
    }
  }

  static inline std::atomic<LinuxMachine*> stoppable;
};

struct ProbeFlags {
  bool json = false;
  bool verbose = false;
  std::optional<double> limit;
  std::optional<std::string> record;
  std::string instance_type;
  Duration duration{};  // zero until it is given
  SystemFiles files;
};

constexpr Duration kLongestUnrecorded = 1h;
constexpr std::size_t kLongestInstanceType = 100;

// One run of the command.
class Probe {
 public:
  explicit Probe(const ProbeFlags& flags)
      : flags_(flags),
        duration_(flags.duration > 0s ? flags.duration
                  : flags.limit       ? 2min
                  : flags.record      ? 1min
                                      : 3s),
        gate_(flags.limit),
        sampler_(duration_) {
    run_.host = read_host_facts(flags.files);
    if (!flags.instance_type.empty()) {
      run_.host.instance_type = flags.instance_type;
    }
  }

  ExitStatus run() {
    if (duration_ > kLongestUnrecorded && !flags_.record) {
      return complain(
          fmt::format("--duration: {} is out of range: choose from 100ms to {}, or add --record",
                      format_duration(duration_), format_duration(kLongestUnrecorded)),
          kWrongInput);
    }
    if (flags_.record) {
      Result<OutputFile> file = OutputFile::create(*flags_.record, kRecordingKind);
      if (!file) {
        return complain(file.error());
      }
      recording_.emplace(std::move(*file));
    }
    Result<Snapshot> snapshot = measure();
    if (!has_weights_) {
      return complain(
          {Reason::kUnsupported, std::string(kNoWeights), std::string(kHowToFitWeights)});
    }
    if (!snapshot) {
      return complain("no reading: " + snapshot.error().message());
    }
    const ExitStatus status = written_ ? report(*snapshot) : complain(written_.error());
    return recording_ ? finish_recording(status) : status;
  }

 private:
  [[nodiscard]] bool takes_samples() const { return gate_ || recording_; }

  Result<Snapshot> measure() {
    LinuxMachine machine(flags_.files);
    const StopOnSignal stop_on_signal(machine);
    ProgressLine progress;
    const auto watch = [this](const Snapshot& snapshot) { return note(snapshot); };
    if (takes_samples()) {
      progress.show(
          fmt::format("Measuring for {}{}", gate_ ? "at most " : "", format_duration(duration_)));
    }
    Result<Snapshot> snapshot =
        takes_samples()
            ? follow_readings(machine, settings_, duration_, Random::unpredictable(), watch)
            : take_one_reading(
                  machine, settings_, duration_, Random::unpredictable(),
                  [&](const std::string& step) { progress.show(step); }, watch);
    progress.clear();
    keep(sampler_.take_rest());
    const bool is_interrupted = !machine.sleep_until({});
    // The snapshot is the last that had a reading.
    const Duration unread = snapshot ? machine.now() - snapshot->taken : Duration{};
    is_cut_short_ = is_interrupted || unread > 5 * settings_.interval + 5s;
    if (snapshot && is_interrupted) {
      complain("interrupted: this is what was measured until then");
    } else if (is_cut_short_) {
      complain(
          fmt::format("this leaves out the last {:.0f} s, which gave no reading. See cachex doctor",
                      seconds(unread)));
    }
    return snapshot;
  }

  // Returns whether to go on.
  bool note(const Snapshot& snapshot) {
    began_ = began_.value_or(snapshot.taken);
    run_.duration = snapshot.taken - *began_;
    run_.ended = utc_now();
    if (!takes_samples()) {
      return true;
    }
    has_weights_ = snapshot.has_weights;
    keep(sampler_.add(snapshot, run_.ended));
    return has_weights_ && written_ && !(gate_ && gate_->is_sure(series_));
  }

  void keep(const std::optional<Stretch>& sample) {
    if (!sample) {
      return;
    }
    if (recording_ && written_) {
      written_ = recording_->write((series_.samples() == 0 ? header_line(run_.host) : "") +
                                   sample_line(*sample));
    }
    series_.add(*sample);
  }

  ExitStatus report(Snapshot& snapshot) {
    if (series_.samples() > 0) {
      snapshot.slowdown = mean_slowdown(series_);
      snapshot.steal_share = series_.whole().steal.mean();
    }
    std::string lead;
    ExitStatus status = kDone;
    if (gate_) {
      const GateVerdict verdict = gate_->verdict(series_);
      status = verdict.status;
      run_.gate = verdict.report;
      lead = fmt::format("{}\n\n", fmt::join(wrapped(verdict.sentence, 80), "\n"));
    }
    const ExitStatus printed =
        print_result(flags_.json ? json_report(snapshot, run_)
                                 : lead + text_report(snapshot, settings_.smoothing.tier_bounds,
                                                      {wants_color(), flags_.verbose}));
    return printed == kDone ? status : printed;
  }

  // Only a run that went to its end replaces an earlier recording.
  ExitStatus finish_recording(ExitStatus status) {
    if (series_.samples() == 0) {
      return complain(
          "nothing was recorded, since there was no estimate of the slowdown. See cachex doctor");
    }
    if ((status == kFailed || is_cut_short_) && recording_->awaits_commit()) {
      return !recording_->has_text()
                 ? status
                 : complain(fmt::format("{:?} is as it was, and this run's samples are in {:?}",
                                        *flags_.record, recording_->path().string()),
                            status);
    }
    const Result<> committed = recording_->commit();
    return committed ? status : complain(committed.error());
  }

  const ProbeFlags& flags_;
  const ProbeSettings settings_;
  Duration duration_;
  std::optional<Gate> gate_;
  std::optional<OutputFile> recording_;
  Result<> written_;
  Sampler sampler_;
  SampleSeries series_;
  std::optional<Instant> began_;
  ProbeRun run_;
  bool has_weights_ = true;
  bool is_cut_short_ = false;
};

}  // namespace

Action probe_command(CLI::App& command) {
  const auto flags = std::make_shared<ProbeFlags>();
  const auto store_limit = [flags](const std::string& text) {
    const Result<double> limit = parse_limit(text);
    if (!limit) {
      throw CLI::ValidationError("--fail-above", limit.error().message());
    }
    flags->limit = *limit;
  };
  const auto check_type = [](const std::string& text) {
    return text.size() > kLongestInstanceType
               ? fmt::format("give at most {} characters", kLongestInstanceType)
               : "";
  };
  command.add_flag("--json", flags->json, "Print JSON, for scripts");
  command.add_flag("--verbose", flags->verbose, "Show every page color and vCPU");
  command
      .add_option_function<std::string>(
          "--fail-above", store_limit,
          "Measure until sure, for at most 2m unless --duration is given. Exit with 3 if the "
          "slowdown is above this, and with 4 if undecided")
      ->type_name("PERCENT");
  command
      .add_option_function<std::string>(
          "--record", [flags](const std::string& file) { flags->record = file; },
          "Save the samples for cachex compare, for 1m unless --duration is given")
      ->type_name("FILE");
  command
      .add_option("--instance-type", flags->instance_type,
                  "This VM's type, on a cloud whose DMI does not say it")
      ->type_name("NAME")
      ->check(check_type);
  add_duration_option(command, flags->duration, 100ms, 31 * 24h,
                      "How long to measure (over 1h only with --record)")
      ->default_str("3s");
  add_path_options(command, flags->files);
  return [flags] {
    // The progress line and the final message say all that the agent's log would.
    spdlog::set_level(spdlog::level::off);
    return Probe(*flags).run();
  };
}

}  // namespace cachex
