<View>
  <View style="display: flex; gap: 24px">
    <RectangleLabels name="box" toName="image" smart="true">
      <Label value="Person"/>
    </RectangleLabels>
    <KeyPointLabels name="click" toName="image" smartOnly="true">
      <Label value="Click" background="#888"/>
      <Label value="Extreme" background="#888"/>
      <Label value="SAM" background="#888"/>
    </KeyPointLabels>
  </View>
  <Image name="image" value="$image" zoom="true"/>
</View>
