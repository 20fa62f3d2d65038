path: XiaomiMiMo/MiMo-VL-7B-SFT
