// What the commands have in common. Each is in a file of its own.
#pragma once

#include <CLI/App.hpp>
#include <functional>

#include "base/exit_status.h"
#include "os/system_files.h"

namespace cachex {

// Declares a command's options on `command`, and returns what runs it once they are parsed.
using Action = std::function<ExitStatus()>;
Action agent_command(CLI::App& command);
Action probe_command(CLI::App& command);
Action top_command(CLI::App& command);
Action why_command(CLI::App& command);
Action compare_command(CLI::App& command);
Action doctor_command(CLI::App& command);
Action check_config_command(CLI::App& command);
Action cleanup_command(CLI::App& command);
Action cpuset_guard_command(CLI::App& command);
Action profile_command(CLI::App& command);
Action plan_command(CLI::App& command);
Action stress_command(CLI::App& command);
Action run_command(CLI::App& command);
Action recolor_command(CLI::App& command);
Action web_process_command(CLI::App& command);

CLI::Option* add_duration_option(CLI::App& command, Duration& value, Duration shortest,
                                 Duration longest, const std::string& help);
// Takes "-- PROGRAM ARGUMENT...". The result gives those words, once they are parsed.
std::function<std::vector<std::string>()> add_program_arguments(CLI::App& command);
void add_path_options(CLI::App& command, SystemFiles& files);

// What to raise, if the error is that of a limit.
std::string limit_remedy(int error);

// Prints the message on standard error.
ExitStatus complain(std::string_view message, ExitStatus status = kFailed);
// The status is kWrongInput if the error lies in what the user gave.
ExitStatus complain(const Error& error, std::optional<ExitStatus> status = std::nullopt);
// Writes a result to standard output.
ExitStatus print_result(std::string_view text);

}  // namespace cachex
