// An AddressSpace is another process's memory, as procfs shows it.
#pragma once

#include <bitset>
#include <optional>
#include <set>
#include <vector>

#include "machine/addresses.h"
#include "os/file_descriptor.h"

namespace cachex {

// Memory is looked at in aligned stretches of this many pages: the size of a huge one.
inline constexpr std::size_t kStretchPages = kPagesPerHugePage;
inline constexpr std::size_t kStretchBytes = kStretchPages * kPageBytes;
using PageSet = std::bitset<kStretchPages>;

struct AddressRange {
  std::uintptr_t start;
  std::uintptr_t end;

  [[nodiscard]] std::size_t pages() const { return (end - start) / kPageBytes; }
};

class AddressSpace {
 public:
  virtual ~AddressSpace() = default;

  // Returns the private mappings that can be read and written, in ascending order.
  virtual std::vector<AddressRange> mappings() = 0;
  // The resident anonymous pages of a stretch that no other process maps.
  virtual PageSet own_pages(std::uintptr_t stretch) = 0;
  // Whether a stretch that is wholly resident is one huge page.
  virtual bool is_huge(std::uintptr_t stretch) = 0;
  // Before Linux 6.7 that is a guess. This one errs toward yes.
  virtual bool may_be_huge(std::uintptr_t stretch) { return is_huge(stretch); }
  // Helps the guess, with a huge page that we have made.
  virtual void note_huge(std::uintptr_t /*stretch*/) {}
  // Counts the resident anonymous pages of the whole process.
  virtual std::size_t resident_pages() = 0;
};

// Every answer is empty if the process is gone, or is hidden from us as another user's is.
class ProcessAddressSpace final : public AddressSpace {
 public:
  ProcessAddressSpace(int process, bool may_have_huge_pages);

  std::vector<AddressRange> mappings() override;
  PageSet own_pages(std::uintptr_t stretch) override;
  bool is_huge(std::uintptr_t stretch) override;
  bool may_be_huge(std::uintptr_t stretch) override { return scan_for_huge(stretch) != false; }
  void note_huge(std::uintptr_t stretch) override { made_huge_.insert(stretch); }
  std::size_t resident_pages() override;

  [[nodiscard]] bool is_visible() const { return static_cast<bool>(page_map_); }
  // True once the process has ended, or has become another program.
  [[nodiscard]] bool is_gone() const;

 private:
  // Gives nothing if the kernel cannot say.
  std::optional<bool> scan_for_huge(std::uintptr_t stretch);

  int process_;
  bool may_have_huge_pages_;
  FileDescriptor page_map_;
  std::set<std::uintptr_t> made_huge_;
};

// Returns what both ascending lists cover.
std::vector<AddressRange> overlap(std::span<const AddressRange> some,
                                  std::span<const AddressRange> others);

// Finds the mappings that AddressSpace::mappings returns in the text of /proc/PID/maps.
std::vector<AddressRange> parse_private_mappings(const std::string& maps);

}  // namespace cachex
