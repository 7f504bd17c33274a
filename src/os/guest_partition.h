// How `cachex run` on a host tells a QEMU guest which of the host's page colors it has. The means
// is an OEM string in the guest's SMBIOS table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace cachex {

struct GuestPartition {
  std::vector<Color> colors;  // ascending
  std::size_t host_colors = 0;

  bool operator==(const GuestPartition&) const = default;
};

// Returns the value for QEMU's -smbios.
std::string smbios_option(const GuestPartition& partition);
// Takes the bytes of /sys/firmware/dmi/tables/DMI.
std::optional<GuestPartition> find_guest_partition(std::string_view smbios_table);

}  // namespace cachex
