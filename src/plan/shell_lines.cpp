#include "plan/shell_lines.h"

#include <fmt/format.h>

#include <set>

#include "base/cpu_list.h"

namespace cachex {
namespace {

constexpr std::size_t kFifoPriorities = 99;

std::string command_words(const std::vector<std::string>& command) {
  return command.empty() ? "COMMAND" : shell_line(command);
}

std::string host_lines(const Plan& plan) {
  std::string text = "# On the host. Each THREAD is the id of the thread that runs that vCPU.\n";
  for (const PlannedVm& vm : plan.vms) {
    text += fmt::format("# VM {}\n{}\n", shell_quoted(vm.vm->name), vm_line(vm));
    for (const PlannedVcpu& vcpu : vm.vcpus) {
      text += fmt::format("taskset -p -c {} THREAD_{}\n", number(vcpu.cpu), vcpu.number);
    }
  }
  return text;
}

}  // namespace

std::string shell_quoted(const std::string& text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
  // zsh expands a word that starts with =.
  if (!text.empty() && text[0] != '=' && text.find_first_not_of(kPlain) == std::string::npos) {
    return text;
  }
  std::string quoted = "'";
  for (const char letter : text) {
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return quoted + "'";
}

std::string shell_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  std::ranges::transform(words, std::back_inserter(quoted), shell_quoted);
  return fmt::to_string(fmt::join(quoted, " "));
}

std::string format_color_list(const ColorList& colors) {
  std::vector<CpuId> numbers;
  for (const std::size_t color : colors) {
    numbers.push_back(static_cast<CpuId>(color));
  }
  return format_cpu_list(numbers);
}

std::string vm_line(const PlannedVm& vm) {
  std::set<CpuId> cpus;
  for (const PlannedVcpu& vcpu : vm.vcpus) {
    cpus.insert(vcpu.cpu);
  }
  return fmt::format("taskset -c {} cachex run --colors {} -- {}",
                     format_cpu_list(std::vector(cpus.begin(), cpus.end())),
                     format_color_list(vm.colors), command_words(vm.vm->command));
}

std::string task_line(const PlannedVm& vm, const PlannedVcpu& vcpu, const PlannedTask& task) {
  ColorList colors = task.colors;
  for (std::size_t& color : colors) {
    color -= vm.colors.front();
  }
  std::string flags;
  for (const std::string& word : task.task->run_flags) {
    flags += " " + shell_quoted(word);
  }
  const bool ranked = vcpu.budget != Duration::zero() && vcpu.tasks.size() <= kFifoPriorities;
  return fmt::format("taskset -c {} cachex run --colors {}{} -- {}{}", vcpu.number,
                     format_color_list(colors), flags,
                     ranked ? fmt::format("chrt -f {} ", task.priority) : "",
                     command_words(task.task->command));
}

std::string shell_lines(const PlanInput& workload, const Plan& plan) {
  std::string text = workload.is_host() ? host_lines(plan) : "";
  for (const PlannedVm& vm : plan.vms) {
    if (workload.is_host()) {
      text += fmt::format("\n# Inside VM {}, which numbers its colors from 0.\n",
                          shell_quoted(vm.vm->name));
    }
    for (const PlannedVcpu& vcpu : vm.vcpus) {
      if (workload.has_deadlines() && vcpu.tasks.size() > kFifoPriorities) {
        text += fmt::format("# vCPU {} has more tasks than Linux has priorities, so none is set.\n",
                            vcpu.number);
      }
      for (const PlannedTask& task : vcpu.tasks) {
        text += fmt::format("# {}\n{}\n", shell_quoted(task.task->name), task_line(vm, vcpu, task));
      }
    }
  }
  return text;
}

}  // namespace cachex
