//! Cubins: ELF files with kernels, variables and constant banks.

use std::collections::BTreeMap;
use std::ops::Range;

use object::elf::{FileHeader64, SHF_ALLOC, SHT_SYMTAB, STT_FUNC, STT_OBJECT};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as Le, SectionIndex, SymbolIndex};

use super::attributes::{KernelInfo, records};
use super::{MAX_BYTES, number};

type Elf = FileHeader64<Le>;

const EM_CUDA: u16 = 190;
/// In a symbol's `st_other`.
const IS_KERNEL: u8 = 0x10;
const IS_MANAGED: u8 = 0x04;
/// `R_CUDA_64` and `R_CUDA_G64`.
const ADDRESS_RELOCATIONS: [u32; 2] = [2, 4];
const BANK_BYTES: u64 = 64 << 10;
/// No device has as much for variables.
const MAX_VARIABLE_BYTES: u64 = 128 * MAX_BYTES;

/// Where a section lives on the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// `__device__` and `__managed__` variables, and strings.
    Global,
    /// The constant bank of this number.
    Bank(u8),
}

/// A section of data.
#[derive(Debug, Clone)]
pub struct Section {
    /// Where it lives.
    pub space: Space,
    /// Its size.
    pub bytes: u64,
    /// Its first bytes, as a part of the file. The others are 0.
    pub content: Range<usize>,
}

/// A place in a section of data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// A key of [`Cubin::sections`].
    pub section: usize,
    /// From the section's start.
    pub offset: u64,
}

/// A variable, which lies within its section.
#[derive(Debug, Clone, Copy)]
pub struct Variable {
    /// Its start.
    pub place: Place,
    /// Its size.
    pub bytes: u64,
    /// Whether the host uses it directly.
    pub is_managed: bool,
}

/// What an address points to.
#[derive(Debug, Clone)]
pub enum Target {
    /// Data of this cubin.
    Data(Place),
    /// A function that the driver supplies, such as `vprintf`.
    External(String),
}

/// An address that is filled in when the cubin is loaded.
#[derive(Debug, Clone)]
pub struct Relocation {
    /// Eight bytes within a section.
    pub slot: Place,
    /// What goes there.
    pub target: Target,
}

/// A cubin's content, but for the instructions.
#[derive(Debug, Clone, Default)]
pub struct Cubin {
    /// The SM number of its code.
    pub architecture: u32,
    /// That of the PTX which it was made from.
    pub virtual_architecture: u32,
    /// Its kernels.
    pub kernels: Vec<KernelInfo>,
    /// Its data, by section number.
    pub sections: BTreeMap<usize, Section>,
    /// Its variables, by mangled name.
    pub variables: BTreeMap<String, Variable>,
    /// The addresses in its data.
    pub relocations: Vec<Relocation>,
    /// Whether its data has others, which cannot be filled in.
    pub(crate) has_unknown_relocations: bool,
}

struct Reader<'a> {
    file: &'a [u8],
    sections: SectionTable<'a, Elf>,
    symbols: SymbolTable<'a, Elf>,
    numbers: BTreeMap<&'a str, usize>,
    cubin: Cubin,
}

impl Cubin {
    /// Reads a cubin.
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let header = Elf::parse(file).ok().filter(|header| header.e_machine(Le).0 == EM_CUDA);
        let header = header.ok_or("not a cubin")?;
        Reader::read(header, file)
            .ok_or_else(|| "a cubin is damaged, or of a release that is not known".into())
    }

    /// The section of a bank that all kernels share.
    pub fn bank(&self, bank: u8) -> Option<usize> {
        self.sections.iter().find(|(_, section)| section.space == Space::Bank(bank)).map(|(&index, _)| index)
    }
}

impl<'a> Reader<'a> {
    fn read(header: &Elf, file: &'a [u8]) -> Option<Cubin> {
        let sections = header.sections(Le, file).ok()?;
        let symbols = sections.symbols(Le, file, SHT_SYMTAB).ok()?;
        let name = |section| str::from_utf8(sections.section_name(Le, section).ok()?).ok();
        let numbers = sections.enumerate().map(|(index, section)| Some((name(section)?, index.0)));
        let mut reader = Self {
            file,
            sections,
            symbols,
            numbers: numbers.collect::<Option<_>>()?,
            cubin: Cubin::default(),
        };
        reader.read_architectures(header);
        reader.read_sections()?;
        reader.read_symbols()?;
        reader.read_relocations()?;
        Some(reader.cubin)
    }

    fn named(&self, name: &str) -> Option<&'a <Elf as FileHeader>::SectionHeader> {
        self.sections.section(SectionIndex(*self.numbers.get(name)?)).ok()
    }

    fn content(&self, name: &str) -> &'a [u8] {
        self.named(name).and_then(|section| section.data(Le, self.file).ok()).unwrap_or_default()
    }

    fn read_architectures(&mut self, header: &Elf) {
        let [first, second, third, _] = header.e_flags(Le).0.to_le_bytes().map(u32::from);
        let noted = number::<2>(self.content(".note.nv.cuinfo"), 26).map(|sm| sm as u32);
        (self.cubin.architecture, self.cubin.virtual_architecture) =
            if header.e_ident().abi_version < 8 { (first, third) } else { (second, noted.unwrap_or(second)) };
    }

    fn read_sections(&mut self) -> Option<()> {
        for (&name, &index) in &self.numbers {
            let (space, most) = match name.strip_prefix(".nv.constant").map(str::as_bytes) {
                Some([bank @ b'0'..=b'9'] | [bank @ b'0'..=b'9', b'.', ..]) => {
                    (Space::Bank(bank - b'0'), BANK_BYTES)
                }
                _ if matches!(name, ".nv.global" | ".nv.global.init") => (Space::Global, MAX_VARIABLE_BYTES),
                _ => continue,
            };
            let section = self.sections.section(SectionIndex(index)).ok()?;
            let bytes = Some(section.sh_size(Le)).filter(|&bytes| bytes <= most)?;
            let stored = section.data(Le, self.file).ok()?.len();
            let start = if stored == 0 { 0 } else { section.sh_offset(Le) as usize };
            if section.sh_flags(Le).contains(SHF_ALLOC) {
                self.cubin.sections.insert(index, Section { space, bytes, content: start..start + stored });
            }
        }
        Some(())
    }

    /// The place, if that many bytes from there lie in a section of data.
    fn place(&self, section: usize, offset: u64, bytes: u64) -> Option<Place> {
        (offset.checked_add(bytes)? <= self.cubin.sections.get(&section)?.bytes)
            .then_some(Place { section, offset })
    }

    fn symbol_name(&self, symbol: &<Elf as FileHeader>::Sym) -> Option<String> {
        Some(str::from_utf8(self.symbols.symbol_name(Le, symbol).ok()?).ok()?.into())
    }

    fn read_symbols(&mut self) -> Option<()> {
        for (index, symbol) in self.symbols.enumerate() {
            let (section, bytes) = (symbol.st_shndx(Le).0.into(), symbol.st_size(Le));
            if symbol.st_type() == STT_FUNC && symbol.st_other().0 & IS_KERNEL != 0 && section != 0 {
                let kernel = self.read_kernel(self.symbol_name(symbol)?, index.0)?;
                self.cubin.kernels.push(kernel);
            } else if symbol.st_type() == STT_OBJECT && self.cubin.sections.contains_key(&section) {
                let place = self.place(section, symbol.st_value(Le), bytes)?;
                let variable = Variable { place, bytes, is_managed: symbol.st_other().0 & IS_MANAGED != 0 };
                self.cubin.variables.insert(self.symbol_name(symbol)?, variable);
            }
        }
        for (attribute, value) in records(self.content(".nv.info"))? {
            let symbol = number::<4>(value, 0).unwrap_or(0) as usize;
            if let Ok(index) = self.cubin.kernels.binary_search_by_key(&symbol, |kernel| kernel.symbol) {
                self.cubin.kernels[index].take_shared(attribute, value)?;
            }
        }
        Some(())
    }

    fn read_kernel(&self, name: String, symbol: usize) -> Option<KernelInfo> {
        let size = |prefix: &str| self.named(&format!("{prefix}.{name}")).map_or(0, |it| it.sh_size(Le));
        let bank = |bank| {
            let index = self.numbers.get(format!(".nv.constant{bank}.{name}").as_str()).copied();
            index.filter(|index| self.cubin.sections.contains_key(index))
        };
        let mut kernel = KernelInfo {
            symbol,
            shared_bytes: size(".nv.shared").try_into().ok()?,
            banks: [bank(0), bank(2)],
            is_relocatable: size(".rel.text") != 0 || size(".rela.text") != 0,
            ..KernelInfo::default()
        };
        kernel.take_own(self.content(&format!(".nv.info.{name}")))?;
        Some(KernelInfo { name, ..kernel })
    }

    fn read_relocations(&mut self) -> Option<()> {
        for table in self.sections.iter() {
            let section = table.sh_info(Le) as usize;
            let Some(content) = self.cubin.sections.get(&section).map(|it| it.content.clone()) else {
                continue;
            };
            let explicit =
                table.rela(Le, self.file).ok()?.map_or(&[][..], |(entries, _)| entries).iter().map(|it| {
                    (
                        it.r_offset.get(Le),
                        it.r_sym(Le, false),
                        it.r_type(Le, false),
                        it.r_addend.get(Le) as u64,
                    )
                });
            let implicit =
                table.rel(Le, self.file).ok()?.map_or(&[][..], |(entries, _)| entries).iter().map(|it| {
                    let offset = it.r_offset.get(Le);
                    let addend = number::<8>(&self.file[content.clone()], offset as usize).unwrap_or(0);
                    (offset, it.r_sym(Le), it.r_type(Le), addend)
                });
            for (offset, symbol, kind, addend) in explicit.chain(implicit).collect::<Vec<_>>() {
                let symbol = self.symbols.symbol(SymbolIndex(symbol as usize)).ok()?;
                let home = symbol.st_shndx(Le).0.into();
                let target = if self.cubin.sections.contains_key(&home) {
                    Target::Data(Place { section: home, offset: symbol.st_value(Le).wrapping_add(addend) })
                } else {
                    Target::External(self.symbol_name(symbol)?)
                };
                if ADDRESS_RELOCATIONS.contains(&kind.0) {
                    self.cubin.relocations.push(Relocation { slot: self.place(section, offset, 8)?, target });
                } else {
                    // Only relocatable code has others, and any of its kernels may read them.
                    self.cubin.has_unknown_relocations = true;
                }
            }
        }
        Some(())
    }
}
