#include "simulator/simulated_memory.h"

namespace cachex::sim {

class SimulatedMemory::SimulatedArena final : public Arena {
 public:
  explicit SimulatedArena(SimulatedMemory& memory) : memory_(memory) {}
  ~SimulatedArena() override { keep_only({}); }

  Result<std::vector<Page>> grow(std::size_t count) override {
    std::vector<Page> added = memory_.allocate(count);
    pages_.insert(added.begin(), added.end());
    memory_.resident.insert(added.begin(), added.end());
    return added;
  }

  void keep_only(Pages pages) override {
    const std::set<Page> kept(pages.begin(), pages.end());
    for (const Page page : std::exchange(pages_, kept)) {
      memory_.pinned.erase(page);
      if (!kept.contains(page)) {
        memory_.resident.erase(page);
        // So that code which goes on using the page fails its test.
        memory_.hierarchy_.remap(page);
      }
    }
  }

  std::size_t pin(Pages pages) override {
    if (!memory_.may_pin) {
      return 0;
    }
    for (const Page page : pages) {
      memory_.pinned.insert(page);
      if (memory_.pinning_moves_pages) {
        memory_.hierarchy_.remap(page);
      }
    }
    return pages.size();
  }

 private:
  SimulatedMemory& memory_;
  std::set<Page> pages_;
};

class SimulatedMemory::SimulatedFile final : public SharedPages {
 public:
  SimulatedFile(SimulatedMemory& memory, File file) : memory_(memory), file_(std::move(file)) {}

  [[nodiscard]] Pages pages() const override { return file_.pages; }
  [[nodiscard]] std::string label() const override { return file_.label; }
  Result<> publish(const std::string& label, Pages /*keep*/) override {
    memory_.published = {file_.pages, label};
    return {};
  }

 private:
  SimulatedMemory& memory_;
  File file_;
};

std::unique_ptr<Arena> SimulatedMemory::new_arena() {
  return std::make_unique<SimulatedArena>(*this);
}

std::unique_ptr<SharedPages> SimulatedMemory::share(File file) {
  return std::make_unique<SimulatedFile>(*this, std::move(file));
}

std::vector<Page> SimulatedMemory::allocate(std::size_t count) {
  std::vector<Page> pages(count);
  std::ranges::generate(pages, [&] { return hierarchy_.new_page(); });
  return pages;
}

}  // namespace cachex::sim
