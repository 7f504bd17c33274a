// The commands that apply a plan, for a POSIX shell.
#pragma once

#include "plan/plan.h"

namespace cachex {

// Quotes the text so that a shell reads it as one word, whatever it holds.
std::string shell_quoted(const std::string& text);
std::string shell_line(const std::vector<std::string>& words);
// "0-3,8".
std::string format_color_list(const ColorList& colors);

// Returns the line that starts the VM, on the host.
std::string vm_line(const PlannedVm& vm);
// Returns the line that starts the task, in its VM. A VM numbers the colors that it has from 0.
std::string task_line(const PlannedVm& vm, const PlannedVcpu& vcpu, const PlannedTask& task);

// Returns all of the plan's lines, with comments.
std::string shell_lines(const PlanInput& workload, const Plan& plan);

}  // namespace cachex
