#include "os/host_facts.h"

#include <charconv>

#include "os/cpu_name.h"
#include "os/system_files.h"

namespace cachex {
namespace {

std::optional<int> cpuinfo_number(const std::string& cpuinfo, std::string_view key) {
  const std::string text = cpuinfo_field(cpuinfo, key);
  int value = 0;
  const bool parsed =
      std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc{};
  return parsed ? std::optional(value) : std::nullopt;
}

}  // namespace

HostFacts read_host_facts(const SystemFiles& files) {
  const auto text_of = [](const std::filesystem::path& path) {
    return without_margins(read_system_file(path));
  };
  const std::string cpuinfo = read_system_file(files.procfs / "cpuinfo");
  const auto cpus = static_cast<int>(files.online_cpus().size());
  return {.name = text_of(files.procfs / "sys/kernel/hostname"),
          .kernel = text_of(files.procfs / "sys/kernel/osrelease"),
          .vendor = text_of(files.sysfs / "class/dmi/id/sys_vendor"),
          .instance_type = text_of(files.sysfs / "class/dmi/id/product_name"),
          .cpu_name = cpu_name(cpuinfo),
          .cpu_family = cpuinfo_number(cpuinfo, "cpu family"),
          .cpu_model = cpuinfo_number(cpuinfo, "model"),
          .cpus = cpus > 0 ? std::optional(cpus) : std::nullopt};
}

}  // namespace cachex
