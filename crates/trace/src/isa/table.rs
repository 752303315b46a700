//! Every mnemonic from Pascal to Blackwell. Generations do not reuse names, so one table serves all.

use super::{Access, Op, Scope, Space, Transfer, Unit};

/// What a mnemonic settles. Its suffixes settle the rest.
pub(super) enum Family {
    Fixed(Op),
    Memory(Access, Space),
    Mma,
    WarpgroupMma,
    TensorMemoryMma,
    /// The suffixes decide between classes.
    Barrier,
    Fence,
    CacheControl,
    Sleep,
    Warpgroup,
    BulkCopy,
}

#[rustfmt::skip]
pub(super) fn family(mnemonic: &str) -> Option<Family> {
    use Family::{Fixed, Memory};
    let unit = |unit| Fixed(Op::Compute(unit));
    Some(match mnemonic {
        "FADD" | "FADD32I" | "FFMA" | "FFMA32I" | "FMUL" | "FMUL32I" | "FSWZADD" | "FHADD" | "FHFMA"
        | "RRO" => unit(Unit::Fp32),

        // The packed FP32 forms occupy both halves of the pipe, which costs what using one half does.
        "IMAD" | "IMAD32I" | "IMADSP" | "IMUL" | "IMUL32I" | "XMAD" | "IDP" | "IDP4A" | "VIADD" | "VMAD"
        | "HADD2" | "HADD2_32I" | "HFMA2" | "HFMA2_32I" | "HMUL2" | "HMUL2_32I" | "HSET2" | "HSETP2"
        | "FADD2" | "FMUL2" | "FFMA2" => unit(Unit::Multiply),

        "IADD" | "IADD3" | "IADD32I" | "IABS" | "ICMP" | "IMNMX" | "ISCADD" | "ISCADD32I" | "ISET" | "ISETP"
        | "LEA" | "LOP" | "LOP3" | "LOP32I" | "SHF" | "SHL" | "SHR" | "BFE" | "BFI" | "BMSK" | "SGXT"
        | "MOV" | "MOV32I" | "MOV64IUR" | "PRMT" | "SEL" | "FSEL" | "FSET" | "FSETP" | "FCMP" | "FMNMX"
        | "FMNMX3" | "HMNMX2" | "PLOP3" | "PSET" | "PSETP" | "CSET" | "CSETP" | "P2R" | "R2P" | "VOTE"
        | "F2FP" | "F2IP" | "I2FP" | "I2IP" | "I2I" | "CS2R" | "LEPC" | "RPCMOV" | "ELECT"
        | "VABSDIFF" | "VABSDIFF4" | "VADD" | "VMNMX" | "VSET" | "VSETP" | "VSHL" | "VSHR" | "VIMNMX"
        | "VIMNMX3" | "VIADDMNMX" | "VHMNMX" => unit(Unit::Alu),

        "DADD" | "DFMA" | "DMUL" | "DMNMX" | "DSET" | "DSETP" => unit(Unit::Fp64),

        "MUFU" | "F2F" | "F2I" | "I2F" | "FRND" | "FCHK" | "POPC" | "FLO" | "BREV" => unit(Unit::Special),

        "UBMSK" | "UBREV" | "UCLEA" | "UF2FP" | "UFLO" | "UIADD3" | "UIMAD" | "UISETP" | "ULDC" | "ULEA"
        | "ULEPC" | "ULOP" | "ULOP3" | "ULOP32I" | "UMOV" | "UP2UR" | "UPLOP3" | "UPOPC" | "UPRMT"
        | "UPSETP" | "UR2UP" | "USEL" | "USGXT" | "USHF" | "USHL" | "USHR" | "VOTEU" | "R2UR" | "CS2UR"
        | "UFADD" | "UFMUL" | "UFFMA" | "UFMNMX" | "UFRND" | "UFSEL" | "UFSET" | "UFSETP" | "UF2F" | "UF2I"
        | "UF2IP" | "UI2F" | "UI2FP" | "UI2I" | "UI2IP" | "UIABS" | "UIMNMX" | "UVIADD" | "UVIMNMX"
        | "CREDUX" | "UVIRTCOUNT" => unit(Unit::Uniform),

        "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" | "CALL" | "CAL" | "JCAL" | "RET" | "PRET" | "EXIT"
        | "PEXIT" | "KILL" | "KIL" | "BSSY" | "BSYNC" | "BREAK" | "SSY" | "SYNC" | "PBK" | "BRK" | "PCNT"
        | "CONT" | "WARPSYNC" | "YIELD" | "BPT" | "RTT" | "ENDCOLLECTIVE" => unit(Unit::Branch),

        // Tensor memory is private to the SM and has no traced addresses: a short trip off the pipes.
        "S2R" | "S2UR" | "B2R" | "R2B" | "BMOV" | "GETLMEMBASE" | "SETLMEMBASE" | "SETCTAID" | "REDUX"
        | "USETMAXREG" | "UGETNEXTWORKID" | "LDT" | "LDTM" | "STT" | "STTM" | "UTCCP" | "UTCSHIFT"
        | "UTCATOMSWS" | "QSPC" => unit(Unit::SpecialRegister),

        "NOP" | "PMTRIG" | "ERRBAR" | "CGAERRBAR" | "CCTLL" | "CCTLT" | "UCCTL" | "UTMACCTL" | "ACQBULK"
        | "PREEXIT" | "ACQSHMINIT" | "UMEMSETS" | "USETSHMSZ" | "WARPGROUPSET" | "UCGABAR_GET"
        | "UCGABAR_SET" | "UREDGR" | "USTGR" | "NANOTRAP" => unit(Unit::None),

        "HMMA" | "IMMA" | "BMMA" | "DMMA" | "QMMA" | "OMMA" => Family::Mma,
        "HGMMA" | "IGMMA" | "QGMMA" | "BGMMA" => Family::WarpgroupMma,
        "UTCHMMA" | "UTCIMMA" | "UTCQMMA" | "UTCOMMA" => Family::TensorMemoryMma,

        "LDC" | "LDCU" => Fixed(Op::Constant),
        "SHFL" | "MATCH" | "MOVM" => Fixed(Op::Shuffle),
        "TEX" | "TEXS" | "TLD" | "TLDS" | "TLD4" | "TLD4S" | "TMML" | "TXD" | "TXQ" | "SULD" | "SUST"
        | "SUATOM" | "SURED" | "SUQUERY" => Fixed(Op::Texture),

        "LDG" => Memory(Access::Load, Space::Global),
        "STG" => Memory(Access::Store, Space::Global),
        "ATOMG" => Memory(Access::Atomic, Space::Global),
        "REDG" => Memory(Access::Reduce, Space::Global),
        "LDGSTS" => Memory(Access::Copy, Space::Global),
        "LDL" => Memory(Access::Load, Space::Local),
        "STL" => Memory(Access::Store, Space::Local),
        "LDS" | "LDSM" => Memory(Access::Load, Space::Shared),
        "STS" | "STSM" => Memory(Access::Store, Space::Shared),
        "ATOMS" => Memory(Access::Atomic, Space::Shared),
        "LD" => Memory(Access::Load, Space::Generic),
        "ST" => Memory(Access::Store, Space::Generic),
        "ATOM" => Memory(Access::Atomic, Space::Generic),
        "RED" => Memory(Access::Reduce, Space::Generic),
        "LDGMC" => Memory(Access::Load, Space::Global),

        "LDGDEPBAR" => Fixed(Op::CopyCommit),
        "DEPBAR" => Fixed(Op::CounterWait),
        "BAR" => Family::Barrier,
        "MEMBAR" => Family::Fence,
        "FENCE" => Fixed(Op::Fence(Scope::Block)),
        "CCTL" => Family::CacheControl,
        "NANOSLEEP" => Family::Sleep,
        "UCGABAR_ARV" => Fixed(Op::ClusterArrive),
        "UCGABAR_WAIT" => Fixed(Op::ClusterWait),
        "SYNCS" | "ARRIVES" | "UTCBAR" => Fixed(Op::Mbarrier),
        "STAS" | "REDAS" => Fixed(Op::AsyncStore),
        "WARPGROUP" => Family::Warpgroup,

        "UTMALDG" => Fixed(Op::Bulk(Transfer::Load)),
        "UTMASTG" => Fixed(Op::Bulk(Transfer::Store)),
        "UTMAREDG" | "UBLKRED" => Fixed(Op::Bulk(Transfer::Reduce)),
        "UTMAPF" | "UBLKPF" => Fixed(Op::Bulk(Transfer::Prefetch)),
        "UBLKCP" => Family::BulkCopy,
        "UTMACMDFLUSH" => Fixed(Op::BulkCommit),
        _ => return None,
    })
}
